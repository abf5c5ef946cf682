import { describeUndo, nameOf } from "@fabro/format";
import { excerpt, FabroError, isFinished, shortId } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { readSteer } from "../input/steer-input.ts";
import { type GlobalOptions, printEither, printJson, printProgress, printResult } from "../output.ts";
import { table } from "../views/table.ts";

export async function steps(selector: string, options: GlobalOptions): Promise<void> {
  const { client, run } = await findRun(selector, "read");
  const all = await client.steps(run.run_id);
  const rows = all.map(({ step, stage_id, summary, files, undone }) => [
    `${step}${undone ? " (undone)" : ""}`,
    stage_id,
    excerpt(summary, 60),
    files.length > 3 ? `${files.slice(0, 2).join(", ")} and ${files.length - 2} more` : files.join(", ") || "-",
  ]);
  const listing = table([["STEP", "STAGE", "WHAT", "FILES"], ...rows]);
  printEither(options, all, rows.length > 0 ? listing : `There is no step in ${nameOf(run)} yet.`);
}

async function readText(words: readonly string[]): Promise<string | undefined> {
  if (words.length === 0) return undefined;
  const { text, attachment, images } = await readSteer(words);
  if (attachment === undefined && !images) return text;
  throw new FabroError("usage", "undo takes no attachment or image. Undo without text, then send it with: fabro steer");
}

export async function undo(
  selector: string,
  words: string[],
  options: GlobalOptions & { from?: number; force?: boolean },
): Promise<void> {
  const { from, force, json } = options;
  // `fabro undo last 7` would otherwise undo another step, and send "7" as a steer.
  if (from === undefined && /^(?:from |step[ :]?)?\d+$/i.test(words.join(" ").trim()))
    throw new FabroError(
      "usage",
      `To name a step, write: fabro undo ${selector} --from ${words.join("").replace(/\D/g, "")}`,
    );
  const text = await readText(words);
  const { client, run } = await findRun(selector, "change_files");
  const mayLink = from !== undefined || isFinished(run.status);
  const env = mayLink ? (await import("../submit/submission.ts")).callerEnvironment() : undefined;
  const receipt = await client.undo(run.run_id, { from_step: from, text, force, env });
  if (json) return printJson(receipt);

  const id = shortId(receipt.new_run_id ?? run.run_id);
  const { status } = await client.summary(receipt.new_run_id ?? run.run_id);
  const next =
    status.kind === "paused"
      ? `The run is paused. To go on: fabro unpause ${id}`
      : text
        ? "The agent goes on with your text."
        : `The agent is held. To go on: fabro steer ${id} "text", or: fabro unpause ${id}`;
  const keeper = receipt.new_run_id
    ? `They are still in the original: fabro path ${shortId(run.run_id)}`
    : `To get them back in a new run: fabro fork ${id} step:${receipt.steps.at(-1)}`;
  // An edit of yours that was made while one of these commands ran was undone with it.
  const recovery =
    !receipt.new_run_id && receipt.commands.length > 0 && !receipt.others_changes
      ? [
          `All that changed while they ran is kept. To get it back in a new run: fabro fork ${id} step:${receipt.steps.at(-1)}`,
        ]
      : [];
  const lines = [...describeUndo(receipt, keeper), ...recovery, next].join("\n");
  if (!receipt.new_run_id) return printResult(lines);
  printResult(receipt.new_run_id);
  const original = isFinished(run.status) ? "keeps its files" : "is cancelled, and keeps its files";
  printProgress(`Started run ${id} from before step ${receipt.from_step}. The original, ${nameOf(run)}, ${original}.`);
  printProgress(lines);
}
