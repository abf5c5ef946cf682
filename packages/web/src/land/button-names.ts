import { messageOf } from "@fabro/protocol";

export const APPLY = "Apply";
export const APPLY_WITH_MARKERS = "Apply with conflict markers";
export const UPDATE = "Update the run";
export const PUBLISH_ANYWAY = "Publish anyway";
export const DELETE_WORK = "Delete its work too";

/** A refusal names commands as the way forward, and here each is a button. */
export function withButtonNames(error: unknown): string {
  return messageOf(error)
    .replace(/(?:run|use): (?=fabro (?:apply|update) )/g, "press ")
    .replace(/(?:fabro apply \w+ )?--3way/g, `“${APPLY_WITH_MARKERS}”`)
    .replace(/fabro apply \w+$/gm, `“${APPLY}”`)
    .replace(/without --commit/g, "without committing")
    .replace(/fabro update \w+$/gm, `“${UPDATE}”`)
    .replace(/fabro pr create \w+ --force/g, `“${PUBLISH_ANYWAY}”`)
    .replace(/(?:use )?--force/g, `“${DELETE_WORK}”`);
}
