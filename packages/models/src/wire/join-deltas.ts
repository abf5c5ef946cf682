/** The fields in which the wire formats stream a piece of a longer string. Inside a JSON string every quote is escaped. */
const PIECE =
  /("(?:text|thinking|partial_json|delta|content|reasoning|reasoning_content|refusal|summary|arguments)": ?")([^"\\]*(?:\\.[^"\\]*)*)/g;
/** These differ in every event, and nothing reads them. */
const NOISE = /"(?:sequence_number|created|obfuscation)": ?(?:\d+|"[^"\\]*")/g;
const WHOLE_EVENT = /^(?:event:.*\r?\n)?data: ?\{.*\}\r?\n\r?\n$/;
/** An event that names a tool starts a call, and may hold all of it. */
const NAMES_TOOL = /"name": ?"[^"]/;
const MAX_DELTA_LENGTH = 2048;

/** Neighbouring events that can become one. */
interface Group {
  first: string;
  shape?: string;
  pieces: string[];
}

function groupOf(event: string): Group {
  const isDelta = event.length <= MAX_DELTA_LENGTH && WHOLE_EVENT.test(event) && !NAMES_TOOL.test(event);
  const pieces = isDelta ? Array.from(event.matchAll(PIECE), ([, , piece = ""]) => piece) : [];
  if (pieces.length === 0) return { first: event, pieces };
  // Some servers send both the text and the reasoning in every event, and leave one empty.
  const shape = event.replace(PIECE, (_, key, piece) => (piece === "" ? key : `${key}…`)).replace(NOISE, "");
  return { first: event, pieces, shape };
}

/**
 * Makes one server-sent event of neighbours that differ only in their pieces of text, because the provider's client costs
 * far more for each event than this does. `text` may begin and end anywhere in the stream.
 */
export function joinDeltas(text: string): string {
  const groups: Group[] = [];
  for (const next of text.split(/(?<=\n\r?\n)/).map(groupOf)) {
    const last = groups.at(-1);
    if (next.shape === undefined || next.shape !== last?.shape) groups.push(next);
    else last.pieces = last.pieces.map((piece, index) => piece + next.pieces[index]);
  }
  return groups
    .map(({ first, shape, pieces }) => (shape ? first.replace(PIECE, (_, key) => key + pieces.shift()) : first))
    .join("");
}
