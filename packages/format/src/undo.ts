import { excerpt, MAX_FILES_LISTED, plural, type UndoResult } from "@fabro/protocol";

const MAX_LINES_PER_LIST = 20;

function list(heading: string, items: readonly string[]): string[] {
  const shown = items.length > MAX_LINES_PER_LIST ? items.slice(0, MAX_LINES_PER_LIST - 1) : items;
  const more = items.length > shown.length ? [`and ${items.length - shown.length} more`] : [];
  return items.length === 0 ? [] : [heading, ...[...shown, ...more].map((item) => `  ${excerpt(item, 160)}`)];
}

export function nameSteps(steps: readonly number[]): string {
  const [first = 0, last = 0] = [steps[0], steps.at(-1)];
  if (steps.length <= 2) return `${steps.length === 1 ? "step" : "steps"} ${steps.join(" and ")}`;
  return last - first + 1 === steps.length
    ? `steps ${first} to ${last}`
    : `${steps.length} steps from ${first} to ${last}`;
}

export function undoHeadline({ steps, files }: Pick<UndoResult, "steps" | "files">): string {
  if (files.length === 0) return `Undid ${nameSteps(steps)}`;
  return `Undid ${nameSteps(steps)}, and the changes to ${plural(files.length, "file")}${files.length < MAX_FILES_LISTED ? "" : " or more"}`;
}

/** What an undo took back and what it could not, as lines. `recovery` says where to find others' changes. */
export function describeUndo(
  result: Omit<UndoResult, "from_step"> & { new_run_id?: string },
  recovery = "A fork from the last undone step has them.",
): string[] {
  const { files, commands, not_restored, kept_commits, reversed_refs, others_changes = [] } = result;
  return [
    ...(files.length > 0 ? list(`${undoHeadline(result)}:`, files) : [`${undoHeadline(result)}.`]),
    ...(reversed_refs ? ["Their commits, branches, tags and stashes were undone too."] : []),
    ...list(
      result.new_run_id
        ? "The new run lacks the original's changes to these, which are ignored or over 32 MiB:"
        : "Not restored, because they are or were ignored, over 32 MiB, outside the workspace, or edited meanwhile:",
      not_restored,
    ),
    ...list("The run no longer has some changes that others made to:", others_changes),
    ...(others_changes.length > 0 ? [recovery] : []),
    ...(kept_commits ? ["The steps' commits stay in the history, because other commits came after them."] : []),
    ...list("The undone commands. Any effect outside the workspace, such as a push, remains:", commands),
  ];
}
