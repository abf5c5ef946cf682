import { appendFileSync, mkdirSync, statSync } from "node:fs";
import { type RunFiles, stageLogPath } from "../storage/run-files.ts";

/** A command that prints without end must not fill the disk that the journals are on. */
const MAX_LOG_BYTES = 256 * 1024 * 1024;

/** A log is for reading later and nothing depends on it, so a failed write costs only its text. */
export function appendToStageLog(files: RunFiles, stageId: string, text: string): void {
  try {
    const path = stageLogPath(files, stageId);
    const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
    if (size >= MAX_LOG_BYTES) return;
    if (size === 0) mkdirSync(files.stageLogs, { recursive: true, mode: 0o700 });
    const isLast = size + Buffer.byteLength(text) >= MAX_LOG_BYTES;
    appendFileSync(path, isLast ? `${text}\n[The log ends here: it reached 256 MiB.]\n` : text, { mode: 0o600 });
  } catch {
    // If the disk is full, the journal's next write says so.
  }
}
