import { callsIn, type Turn } from "@fabro/models/client";
import { fence, keepHeadAndTail } from "@fabro/protocol";
import { transcriptOf } from "../conversation/compaction.ts";
import { answersIn, type GivenAnswer } from "../tools/ask-user.ts";

const MAX_WORK_BYTES = 200_000;

/**
 * How many turns appear in the agent's own history. A delivery confirmation is not enough: Claude Code saves a
 * message a moment after confirming it, and Gemini CLI forgets a whole prompt that is cancelled mid-stream.
 */
export function turnsKnown(turns: readonly Turn[], history: string, lackedCalls: readonly string[] = []): number {
  let from = 0;
  const forgotten = turns.findIndex((turn) => {
    if (turn.role !== "user") return callsIn(turn.parts).some(({ id }) => lackedCalls.includes(id));
    const text = turn.text.trim();
    const at = history.indexOf(text, from);
    from = at + text.length;
    return at < 0;
  });
  return forgotten < 0 ? turns.length : forgotten;
}

/** Adds the ids of answered calls, so that the same answer to a repeated question is not taken for the earlier one. */
function workIn(turn: Turn): string {
  return [transcriptOf(turn), ...answersIn([turn]).map(({ callId }) => `(call ${callId})`)].join("\n");
}

/** Turns missing from an agent's history, as text: user messages verbatim, with the agent's own work between them. */
export function recapOf(turns: readonly Turn[]): string[] {
  const pieces: (string | string[])[] = [];
  for (const turn of turns) {
    const last = pieces.at(-1);
    if (turn.role === "user") pieces.push(turn.text);
    else if (Array.isArray(last)) last.push(workIn(turn));
    else pieces.push([workIn(turn)]);
  }
  const share = Math.floor(MAX_WORK_BYTES / pieces.filter(Array.isArray).length);
  return pieces.map((piece) =>
    typeof piece === "string"
      ? piece
      : `You then did and said this. It is done, so do not repeat it:\n${fence(keepHeadAndTail(piece.join("\n\n"), share))}`,
  );
}

/** The answers in `turns` that the messages in `told` hold neither as a note nor, uncut, in a recap. */
export function answersNotIn(told: string, turns: readonly Turn[]): GivenAnswer[] {
  return turns.flatMap((turn) =>
    answersIn([turn]).filter(({ text, output }) => {
      const retold = workIn(turn);
      return !told.includes(text) && !(retold.includes(output) && told.includes(retold));
    }),
  );
}
