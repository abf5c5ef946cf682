import { existsSync, readdirSync } from "node:fs";
import { Client } from "@fabro/client";
import { describeStatus } from "@fabro/format";
import {
  isFinalStatus,
  isFinished,
  parseStageSelector,
  type RunSummary,
  shortId,
  splitAccelerator,
  ULID_PATTERN,
} from "@fabro/protocol";
import { locateHome } from "@fabro/system";
import type { Command, Option } from "commander";
import { directTransport, selectionOf } from "../../connection/connect.ts";

export type Candidate = [value: string, description?: string];

const TIMEOUT_MS = 2000;
const MAX_RUNS = 50;
const FOR_UNFINISHED = new Set(["steer", "answer", "interrupt", "pause", "unpause", "cancel", "start"]);

/** Never starts a supervisor, since pressing Tab must not resume suspended runs. */
function quietClient(): Client {
  const transport = directTransport();
  return new Client({ transport: (request) => transport({ ...request, signal: AbortSignal.timeout(TIMEOUT_MS) }) });
}

async function runs(command: string, typed: string): Promise<Candidate[]> {
  const directory = locateHome(process.env).runs;
  const stored = (): Candidate[] =>
    (existsSync(directory) ? readdirSync(directory) : [])
      .filter((name) => ULID_PATTERN.test(name))
      .sort()
      .reverse()
      .map((id) => [id]);
  const isCandidate = ({ status }: RunSummary): boolean =>
    (status.kind === "archived") === (command === "unarchive") && !(FOR_UNFINISHED.has(command) && isFinished(status));
  const ofRun = (run: RunSummary): Candidate[] => {
    const about = `${describeStatus(run)}: ${run.title}`;
    const id = typed.length > shortId(run.run_id).length ? run.run_id : shortId(run.run_id);
    return run.name === null
      ? [[id, about]]
      : [
          [run.name, about],
          [id, about],
        ];
  };
  const known = await quietClient()
    .runs()
    .then((all) => all.filter(isCandidate).flatMap(ofRun), stored);
  return [["last", "the newest run"], ...known.filter(([value]) => value.startsWith(typed)).slice(0, MAX_RUNS)];
}

async function workflows(): Promise<Candidate[]> {
  const { workflowNames } = await import("@fabro/workflow/find");
  const files = readdirSync(".").filter((name) => /.\.(?:fabro|dot)$/.test(name));
  return [...workflowNames(locateHome(process.env).root), ...files].map((name) => [name]);
}

async function partsOfRun(what: string, selector: string): Promise<Candidate[]> {
  const client = quietClient();
  const { run_id } = await client.resolve(selectionOf(selector, "read"));
  switch (what) {
    case "stage": {
      const { active_stages, ahead } = await client.steeringStatus(run_id);
      const running = active_stages.filter(({ handler_type }) => handler_type === "agent" || handler_type === "prompt");
      return [
        ...running.flatMap(({ stage_id }): Candidate[] => [
          [parseStageSelector(stage_id).nodeId, "running"],
          [stage_id, "this visit"],
        ]),
        ...ahead.map(({ node_id }): Candidate => [node_id, "ahead"]),
      ];
    }
    case "target":
      return (await client.request("getTimeline", [run_id])).map(({ node_name, visit }) => [`${node_name}@${visit}`]);
    case "withdraw":
      return (await client.receipts(run_id))
        .filter(({ status }) => !isFinalStatus(status))
        .map(({ steer_id, text }) => [steer_id, text]);
    case "remember":
    case "remember-user":
      return (await client.receipts(run_id))
        .filter(({ reason }) => reason !== "withdrawn")
        .map(({ steer_id, text }) => [steer_id, text]);
    case "question":
      return (await client.questions(run_id)).map(({ id, text }) => [id, text]);
    default:
      return (await client.questions(run_id)).flatMap(({ options }) =>
        options.map(({ key, label }): Candidate => [key, splitAccelerator(label).text]),
      );
  }
}

async function valuesOf(
  what: string,
  command: Command,
  [selector = "last"]: string[],
  typed: string,
): Promise<Candidate[]> {
  if (what === "run") return runs(command.name(), typed);
  if (what === "workflow") return workflows();
  const parts = ["stage", "target", "withdraw", "remember", "remember-user", "question", "answer"];
  return parts.includes(what) ? partsOfRun(what, selector) : [];
}

/** The completions of `typed` after `words`, derived from the command declarations. */
export async function candidatesFor(program: Command, words: readonly string[], typed: string): Promise<Candidate[]> {
  const help = program.createHelp();
  const operands: string[] = [];
  let command = program;
  let awaitsValue: Option | undefined;
  for (const word of words) {
    const child = command.commands.find((each) => [each.name(), ...each.aliases()].includes(word));
    if (awaitsValue) awaitsValue = undefined;
    else if (word.startsWith("-"))
      awaitsValue = command.options.find(({ long, short, required }) => required && [long, short].includes(word));
    else if (child) command = child;
    else if (word !== "help" || command.commands.length === 0) operands.push(word);
  }

  const { registeredArguments } = command;
  const last = registeredArguments.at(-1);
  const slot = awaitsValue ?? registeredArguments[operands.length] ?? (last?.variadic ? last : undefined);
  let found: Candidate[] = [];
  if (!awaitsValue && typed.startsWith("-"))
    found = [...help.visibleOptions(command), ...help.visibleOptions(program)].map(({ long = "", description }) => [
      long,
      description,
    ]);
  else if (slot?.argChoices) found = slot.argChoices.map((choice) => [choice]);
  else if (slot) found = await valuesOf(slot.name(), command, operands, typed);
  else if (operands.length === 0)
    found = help.visibleCommands(command).map((child) => [child.name(), child.description()]);
  const seen = new Set<string>();
  return found.filter(([value]) => value.startsWith(typed) && !seen.has(value) && seen.add(value));
}
