import { FabroError, parseDuration } from "@fabro/protocol";

/** Reads a date, a timestamp, or a duration that stands for that long ago. */
export function parseTime(flag: string, text: string): number {
  const ago = parseDuration(text);
  const moment = ago === undefined ? Date.parse(/^\d{4}-/.test(text) ? text : "") : Date.now() - ago;
  if (Number.isNaN(moment)) {
    throw new FabroError(
      "usage",
      `${flag} cannot be "${text}". Give a duration such as 42m, or a time such as 2026-01-31T09:00Z.`,
    );
  }
  return moment;
}
