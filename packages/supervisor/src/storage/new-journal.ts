import { open } from "node:fs/promises";
import { applyEvent, type EventDraft, initialRunState, type JournalEvent, type RunState, stamp } from "@fabro/protocol";
import { toLine } from "./journal.ts";

const WRITE_LENGTH = 256 * 1024;

/** Writes, syncs and folds a run's first events. They are streamed, since a fork's may not fit in memory. */
export async function writeNewJournal(
  path: string,
  created: JournalEvent,
  following: Iterable<EventDraft> | AsyncIterable<EventDraft>,
): Promise<{ state: RunState; size: number }> {
  const state = initialRunState(created);
  const file = await open(path, "w", 0o600);
  let unwritten = `${toLine(created)}\n`;
  let size = 0;
  const write = async (): Promise<void> => {
    await file.writeFile(unwritten);
    size += Buffer.byteLength(unwritten);
    unwritten = "";
  };
  try {
    for await (const draft of following) {
      const event = { ...stamp(state.runId, draft), seq: state.lastSeq + 1 };
      applyEvent(state, event);
      unwritten += `${toLine(event)}\n`;
      if (unwritten.length >= WRITE_LENGTH) await write();
    }
    await write();
    await file.datasync();
    return { state, size };
  } finally {
    await file.close();
  }
}
