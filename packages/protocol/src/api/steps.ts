import * as z from "zod";
import { StepNumber, UndoResult } from "../events/step-events.ts";
import { RunEnvironment, SteerText, Ulid } from "./messages.ts";

export const StepSummary = z.object({
  step: StepNumber,
  stage_id: z.string(),
  summary: z.string(),
  files: z.array(z.string()),
  undone: z.boolean(),
});
export type StepSummary = z.infer<typeof StepSummary>;

export const UndoRequest = z.strictObject({
  from_step: StepNumber.nullish().describe("By default, the newest step that changed files."),
  text: SteerText.nullish().describe("A steer to go on with. Without it the agent is held."),
  force: z.boolean().nullish().describe("Also take back other changes that overlap the steps' own."),
  id: Ulid.nullish(),
  env: RunEnvironment.optional().describe("For the linked run, if this run has ended."),
});
export type UndoRequest = z.infer<typeof UndoRequest>;

export const UndoReceipt = UndoResult.extend({
  undo_id: z.string(),
  status: z.enum(["accepted", "completed", "refused"]),
  from_step: StepNumber.nullable(),
  new_run_id: z.string().optional().describe("The linked run, if the steps could not be undone in this one."),
  reason: z.string().optional(),
});
export type UndoReceipt = z.infer<typeof UndoReceipt>;
