import * as z from "zod";

const wholeNumber = (least: number): z.ZodType<number> => z.coerce.number().int().min(least);
const flag = z.stringbool().default(false);

export const PageQuery = z.object({
  "page[limit]": wholeNumber(1).default(20),
  "page[offset]": wholeNumber(0).default(0),
});
export const EventPageQuery = z.object({ since_seq: wholeNumber(0).default(1), limit: wholeNumber(1).default(100) });
export const SinceQuery = z.object({
  since_seq: wholeNumber(0).optional().describe("Without it, only new events are sent."),
});
export const AttachQuery = SinceQuery.extend({ live: flag, activity: flag });
export const AttachAllQuery = z.object({ run_id: z.string().default("").describe("Comma-separated."), live: flag });
export const StepDiffQuery = z.object({ stat: flag.describe("Only a summary.") });
export const DiffQuery = StepDiffQuery.extend({
  path: z.string().optional().describe("Only this file or directory, from the root of the repository."),
});
export const ChangesQuery = z.object({
  since: z.string().max(20_000).optional().describe("The version of an earlier answer. Only what has changed since."),
  step: wholeNumber(1).optional().describe("Only what this step changed."),
  unless: z.string().optional().describe("If this is still the version, files and notes are left out."),
});
export const DeleteQuery = z.object({ force: flag, dry_run: flag });
export const SessionListQuery = PageQuery.extend({
  order: z.enum(["updated_desc", "created_desc"]).default("updated_desc"),
});

export const ResolveQuery = z.object({
  selector: z.string().trim().min(1, "is blank"),
  directory: z.string().optional(),
  repository: z.string().optional(),
  changing: flag,
  any_attempt: flag.describe("A name that fits several attempts of one group is not ambiguous."),
  only_here: flag.describe("Match `last` and workflow names only against runs in `directory` or `repository`."),
});

export const ListQuery = z.object({
  ended_since: z.iso.datetime().optional().describe("Finished runs are listed only if they ended at or after it."),
  include_archived: flag,
});

export const GraphQuery = z.object({ direction: z.enum(["lr", "tb"]).optional() });
