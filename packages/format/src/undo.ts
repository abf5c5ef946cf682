import { excerpt, plural, type UndoResult } from "@fabro/protocol";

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
  return `Undid ${nameSteps(steps)}, and restored ${plural(files.length, "file")}`;
}

/** What an undo took back and what it could not, as lines. */
export function describeUndo(result: Omit<UndoResult, "from_step">): string[] {
  const { files, commands, not_restored, kept_commits } = result;
  return [
    ...(files.length > 0 ? list(`${undoHeadline(result)}:`, files) : [`${undoHeadline(result)}.`]),
    ...list("Not restored, because they are ignored, over 32 MiB, outside the workspace or blocked:", not_restored),
    ...(kept_commits ? ["The steps' commits stay in the history, because other commits came after them."] : []),
    ...list(
      "What these commands did to ignored files or outside the workspace, such as a push, is not undone:",
      commands,
    ),
  ];
}
