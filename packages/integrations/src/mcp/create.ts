import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { describeIssues, excerpt, FabroError, MAX_CHILD_RUNS, messageOf, shellQuote } from "@fabro/protocol";
import { untilAborted } from "@fabro/system";
import PQueue from "p-queue";
import { ulid } from "ulid";
import * as z from "zod";
import { type Call, defineTool, findRun, RunId, type Tool } from "./call.ts";
import { askToAllow } from "./consent.ts";
import type { McpHost } from "./host.ts";
import { briefOf } from "./views.ts";

const MAX_RUNS = 20;
const ROOTS_TIMEOUT_MS = 2000;
const Text = z.string().trim().min(1);
const Values = z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]));

const NewRun = z
  .strictObject({
    task: Text.describe("What one agent is to do, in place of a workflow. It knows nothing of your conversation."),
    verify: Text.describe("With task: a shell command that must pass. Its failures go back to the agent."),
    workflow: Text.describe("A workflow's name or path."),
    goal: Text.describe("The workflow's goal."),
    goal_file: Text.describe("A file that holds the goal."),
    inputs: Values.describe("The inputs of the workflow's templates."),
    cwd: Text.describe("A directory of the git repository to work on. By default, the project's."),
    name: Text,
    model: Text,
    labels: Values,
    auto_approve: z.boolean().describe("Answer the workflow's gates automatically. A person is asked to allow this."),
    dry_run: z.boolean().describe("Walk the graph with no model and no command."),
    start: z.boolean().describe("False only creates the run."),
    parent_id: RunId,
  })
  .partial();
type NewRun = z.infer<typeof NewRun>;

/** An input can name a file for a prompt, which is read outside the sandbox. */
const NewChild = NewRun.omit({ cwd: true, inputs: true });

const compiling = new PQueue({ concurrency: 3 });

const asTexts = (values: NewRun["labels"]): Record<string, string> | undefined =>
  values && Object.fromEntries(Object.entries(values).map(([name, value]) => [name, String(value)]));

/** Editors start the server anywhere, and tell it the project's directory as a root. */
async function projectDirectory({ server, host }: Call): Promise<string> {
  const hasRoots = !host.ownRun && server.getClientCapabilities()?.roots;
  const listed = hasRoots
    ? await server.listRoots({}, { timeout: ROOTS_TIMEOUT_MS }).catch(() => undefined)
    : undefined;
  return listed?.roots[0] ? fileURLToPath(listed.roots[0].uri) : process.cwd();
}

function checkShape({ task, workflow, verify, goal, goal_file }: NewRun): void {
  const problems = [
    (task === undefined) === (workflow === undefined) && "Give either a task or a workflow.",
    verify !== undefined && task === undefined && "verify needs a task.",
    task !== undefined && (goal ?? goal_file) !== undefined && "A task is its own goal.",
    goal !== undefined && goal_file !== undefined && "Give either goal or goal_file.",
  ];
  const problem = problems.find(Boolean);
  if (problem) throw new FabroError("usage", problem);
}

function commandFor(run: NewRun, cwd: string, { commandLine }: McpHost): string {
  const pairs = (flag: string, values: NewRun["labels"] = {}): string[] =>
    Object.entries(values).flatMap((pair) => [flag, pair.join("=")]);
  const flags = {
    "--verify": run.verify,
    "--goal": run.goal,
    "--goal-file": run.goal_file,
    "--name": run.name,
    "--model": run.model,
  };
  const words = [
    run.task === undefined ? "run" : "exec",
    ...["-d", "--auto-approve", ...(run.dry_run ? ["--dry-run"] : [])],
    ...Object.entries(flags).flatMap(([flag, value]) => (value === undefined ? [] : [flag, value])),
    ...[...pairs("-I", run.inputs), ...pairs("--label", run.labels)],
    ...["--", run.task ?? run.workflow ?? ""],
  ];
  return `cd ${shellQuote(cwd)} && ${commandLine(words.map(shellQuote).join(" "))}`;
}

/** One question covers all the runs of a call. A child run has the approval of its parent, which the CLI checks. */
async function isApprovalAllowed(runs: readonly NewRun[], cwd: string, call: Call): Promise<boolean> {
  const asking = runs.filter(({ auto_approve }) => auto_approve);
  if (asking.length === 0 || call.host.ownRun) return true;
  const lines = asking.map(
    (run) => `- ${excerpt(run.task ?? run.workflow ?? "", 200)}, in ${resolve(cwd, run.cwd ?? ".")}`,
  );
  return askToAllow(call, `The agent wants fabro to answer every gate of these runs without you:\n${lines.join("\n")}`);
}

async function create(runId: string, run: NewRun, cwd: string, call: Call): Promise<object> {
  const { host, client } = call;
  const { task, verify, goal, goal_file, name, model, workflow, start = true } = run;
  const linked = run.parent_id === undefined || host.ownRun ? undefined : await findRun(run.parent_id, call);
  const options = {
    task,
    verify,
    goal,
    goalFile: goal_file,
    name,
    model,
    input: asTexts(run.inputs),
    label: asTexts(run.labels),
  };
  const flags = { autoApprove: run.auto_approve || undefined, dryRun: run.dry_run || undefined };
  const { submission, warnings } = await compiling.add(() =>
    host.compile({ runId, cwd, workflow, options: { ...options, ...flags } }),
  );
  const spec = linked ? { ...submission.spec, parent: { run_id: linked.run_id } } : submission.spec;
  const created = await client.createRun({ ...submission, spec, run_id: runId, start });
  return {
    ...briefOf(created),
    warnings: warnings.length > 0 ? warnings.slice(0, 5).map((text) => excerpt(text, 300)) : undefined,
  };
}

export function createTool({ ownRun }: McpHost): Tool {
  const about = ownRun
    ? `Each works on its own copy of your files as they are now, with your settings, and spends from your cap. Wait for them with fabro_run_gather, since they are cancelled when your run ends. Read their work with fabro_run_diff. The limit is ${MAX_CHILD_RUNS} in all.`
    : "Each works on its own copy of the repository, with the uncommitted files, and changes nothing of the user's until it is applied. They cost money, and go on after you exit.";
  return defineTool({
    name: "fabro_run_create",
    description: `Start coding agents in the background: a task, or a workflow. ${about}`,
    input: z.strictObject({
      runs: z
        .array(
          z.union([Text.describe("A workflow's name."), ownRun ? NewChild : NewRun], {
            error: ({ errors }) => describeIssues(errors?.[1] ?? []),
          }),
        )
        .min(1)
        .max(MAX_RUNS),
    }),
    annotations: { destructiveHint: false },
    async run(args, call) {
      const runs = args.runs.map((run): NewRun => (typeof run === "string" ? { workflow: run } : run));
      const names = runs.flatMap(({ name }) => name ?? []);
      if (new Set(names).size < names.length) throw new FabroError("usage", "Give each run a name of its own.");
      const project = await projectDirectory(call);
      const mayApprove = await isApprovalAllowed(runs, project, call);
      const now = Date.now();
      const results = runs.map(async (run, at) => {
        const cwd = resolve(project, run.cwd ?? ".");
        checkShape(run);
        if (run.auto_approve && !mayApprove)
          return {
            error:
              "auto_approve needs a person's consent, so this run was not made. Leave it out, or give the user this command. Do not run it yourself.",
            command: commandFor(run, cwd, call.host),
          };
        // A millisecond apart, so that they sort in order and their short ids differ.
        const run_id = ulid(now + at);
        const creating = create(run_id, run, cwd, call);
        call.memory.preparing.set(run_id, creating);
        creating.then(
          () => call.memory.preparing.delete(run_id),
          () => {},
        );
        return untilAborted(creating, call.timeUp).catch((error: unknown) =>
          error === call.timeUp.reason ? { run_id, status: "being prepared" } : Promise.reject(error),
        );
      });
      const settled = await Promise.all(
        results.map((result) => result.catch((error: unknown) => ({ error: messageOf(error).slice(0, 2000) }))),
      );
      if (settled.every((result) => "error" in result))
        throw new FabroError("usage", JSON.stringify({ runs: settled }));
      return { runs: settled };
    },
  });
}
