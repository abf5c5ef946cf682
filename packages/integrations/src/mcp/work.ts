// The tools for a run's files: its steps, its diff, undo and apply.
import { describeUndo } from "@fabro/format";
import { excerpt, keepHeadAndTail } from "@fabro/protocol";
import * as z from "zod";
import { defineTool, findRun, inTime, MAX_RESULT_CHARACTERS, RunId } from "./call.ts";

const STEPS_PER_PAGE = 30;
const MAX_FILES_PER_STEP = 5;
const Step = z.int().min(1);

export const stepsTool = defineTool({
  name: "fabro_run_steps",
  description: "A run's steps, with the files that each changed.",
  input: z.strictObject({ run_id: RunId, after: z.int().optional().describe("The next_cursor of the last page.") }),
  annotations: { readOnlyHint: true },
  async run({ run_id, after = 0 }, call) {
    const later = (await call.client.steps((await findRun(run_id, call)).run_id)).filter(({ step }) => step > after);
    const steps = later.slice(0, STEPS_PER_PAGE).map(({ step, stage_id, summary, files, undone }) => ({
      step,
      stage: stage_id,
      what: excerpt(summary, 120),
      files: files.length > 0 ? files.slice(0, MAX_FILES_PER_STEP).map((path) => excerpt(path, 120)) : undefined,
      more_files: Math.max(0, files.length - MAX_FILES_PER_STEP) || undefined,
      undone: undone || undefined,
    }));
    return { steps, next_cursor: later.length > steps.length ? steps.at(-1)?.step : undefined };
  },
});

/** Ends at a line's end, unless one line fills the page. */
function pageOf(text: string, offset: number): string {
  if (text.length - offset <= MAX_RESULT_CHARACTERS) return text.slice(offset);
  const page = text.slice(offset, offset + MAX_RESULT_CHARACTERS).replace(/(?<=\n)[^\n]*$/, "");
  const end = offset + page.length;
  return `${page}\n[${text.length - end} more characters. Call again with after=${end}, or with stat or path.]`;
}

export const diffTool = defineTool({
  name: "fabro_run_diff",
  description: "What a run has changed so far, as a patch with its secrets masked.",
  input: z
    .strictObject({
      run_id: RunId,
      stat: z.boolean().optional().describe("Only a line for each file."),
      path: z.string().optional().describe("Only this file or directory, from the repository's root. Not with step."),
      step: Step.optional().describe("Only what this step changed."),
      after: z.int().min(0).optional().describe("Where the last page ended."),
    })
    .refine(({ step, path }) => step === undefined || path === undefined, "Give either step or path."),
  annotations: { readOnlyHint: true },
  async run({ run_id, stat, path, step, after = 0 }, call) {
    const { client } = call;
    const id = (await findRun(run_id, call)).run_id;
    const { diff, notes } =
      step === undefined
        ? await client.request("getDiff", [id], { query: { stat, path } })
        : {
            diff: new TextDecoder().decode(await client.download("getStepDiff", [id, `${step}`], { stat })),
            notes: [],
          };
    const shownNotes = after === 0 ? notes.slice(0, 10).map((note) => `note: ${excerpt(note, 500)}\n`) : [];
    return shownNotes.join("") + (pageOf(diff, after) || "There is no change to show.");
  },
});

export const undoTool = defineTool({
  name: "fabro_run_undo",
  description:
    "Take back a run's last steps, in its files and in its agent's conversation. If their stage has ended, a new run takes over from before them.",
  input: z.strictObject({
    run_id: RunId,
    from_step: Step.optional().describe("The first step to take back. By default, the newest that changed files."),
    message: z.string().optional().describe("What to do instead. Without it, the agent is held until you send one."),
  }),
  annotations: { destructiveHint: true },
  async run({ run_id, from_step, message }, call) {
    const run = await findRun(run_id, call, true);
    const undoing = call.client.undo(run.run_id, { from_step, text: message, env: call.host.environment() });
    return inTime(
      undoing.then((receipt) => ({
        result: describeUndo(receipt).join("\n"),
        new_run_id: receipt.new_run_id,
        next: message ? undefined : "The agent is held until you send it a message.",
      })),
      call,
    );
  },
});

export const applyTool = defineTool({
  name: "fabro_run_apply",
  description: "Bring a run's work into the user's checkout, uncommitted. On a conflict, nothing is changed.",
  input: z.strictObject({
    run_id: RunId,
    three_way: z
      .boolean()
      .optional()
      .describe("On a conflict, apply the rest and leave conflict markers for you to resolve."),
    paths: z
      .array(z.string().min(1))
      .min(1)
      .optional()
      .describe("Only these files or directories, from the repository's root."),
  }),
  annotations: { destructiveHint: true },
  async run({ run_id, paths = [], three_way = false }, call) {
    const applying = call.host.apply?.(await findRun(run_id, call, true), paths, three_way) ?? Promise.resolve("");
    return inTime(
      applying.then((text) => keepHeadAndTail(text, MAX_RESULT_CHARACTERS)),
      call,
    );
  },
});
