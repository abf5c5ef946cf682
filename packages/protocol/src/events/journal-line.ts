import { describeIssues } from "../errors.ts";
import { JOURNAL_FORMAT, JournalEvent } from "./events.ts";

/** Reads the line that should hold event `seq`. Throws an Error that says what is wrong with it. */
export function parseJournalLine(line: string, seq: number): JournalEvent {
  return decodeJournalLine(line, seq, (value) => {
    const parsed = JournalEvent.safeParse(value);
    if (!parsed.success) throw new Error(`line ${seq} is not a valid event (${describeIssues(parsed.error.issues)})`);
    return parsed.data;
  });
}

/** Like `parseJournalLine`, but by default takes the event's shape on trust. */
export function decodeJournalLine(
  line: string,
  seq: number,
  check = (value: unknown): JournalEvent => value as JournalEvent,
): JournalEvent {
  let value: { properties?: { format_version?: unknown } } | null;
  try {
    value = JSON.parse(line);
  } catch {
    throw new Error(`line ${seq} is not JSON`);
  }
  const format = seq === 1 ? value?.properties?.format_version : undefined;
  if (typeof format === "number" && format > JOURNAL_FORMAT) {
    throw new Error(`it has format ${format}, from a newer fabro than this one`);
  }
  const event = check(value);
  if (event.seq !== seq) throw new Error(`line ${seq} holds event ${event.seq}`);
  return event;
}
