import type { Turn } from "@fabro/models/client";
import { fence, keepHeadAndTail } from "@fabro/protocol";
import { transcriptOf } from "../conversation/compaction.ts";

const MAX_WORK_BYTES = 200_000;

/**
 * How many turns an agent has, going by what it says the user has said. Its word that it received a message is not enough:
 * Claude Code saves one a moment later, and Gemini CLI forgets a whole prompt that is cancelled in a stream.
 */
export function turnsKnown(turns: readonly Turn[], history: string): number {
  let from = 0;
  const forgotten = turns.findIndex((turn) => {
    if (turn.role !== "user") return false;
    const text = turn.text.trim();
    const at = history.indexOf(text, from);
    from = at + text.length;
    return at < 0;
  });
  return forgotten < 0 ? turns.length : forgotten;
}

/** Turns that an agent lacks, as text: the user's word for word, and between them its own work. */
export function recapOf(turns: readonly Turn[]): string[] {
  const pieces: (string | string[])[] = [];
  for (const turn of turns) {
    const last = pieces.at(-1);
    if (turn.role === "user") pieces.push(turn.text);
    else if (Array.isArray(last)) last.push(transcriptOf(turn));
    else pieces.push([transcriptOf(turn)]);
  }
  const share = Math.floor(MAX_WORK_BYTES / pieces.filter(Array.isArray).length);
  return pieces.map((piece) =>
    typeof piece === "string"
      ? piece
      : `You then did and said this. It is done, so do not repeat it:\n${fence(keepHeadAndTail(piece.join("\n\n"), share))}`,
  );
}
