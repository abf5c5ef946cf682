export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

const OPENING = /\{\s*["}]/g;
const JSON_TOKEN = /"(?:[^"\\\n]|\\.)*"|[\s\w.,:+[\]-]+|[{}]/y;

/** Where the object that opens at `start` closes, or else where the text stops looking like JSON. */
function scan(text: string, start: number): { end: number; closed: boolean; unclosed: number[] } {
  const unclosed: number[] = [];
  let end = start;
  do {
    JSON_TOKEN.lastIndex = end;
    const token = JSON_TOKEN.exec(text)?.[0];
    if (token === undefined) return { end, closed: false, unclosed };
    if (token === "{") unclosed.push(end);
    if (token === "}") unclosed.pop();
    end += token.length;
  } while (unclosed.length > 0);
  return { end, closed: true, unclosed };
}

function parse(json: string): JsonObject | undefined {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** The outermost JSON objects found anywhere in a text, in order. */
export function jsonObjectsIn(text: string): JsonObject[] {
  return jsonSpansIn(text).map(({ object }) => object);
}

interface JsonSpan {
  object: JsonObject;
  start: number;
  end: number;
}

/** Like `jsonObjectsIn`, with the offsets of each object. */
export function jsonSpansIn(text: string): JsonSpan[] {
  const spans: JsonSpan[] = [];
  // Remembering these keeps a text full of unclosed braces from being scanned once for each.
  const neverClosed = new Set<number>();
  let readUpTo = 0;
  for (const { index } of text.matchAll(OPENING)) {
    if (index < readUpTo || neverClosed.has(index)) continue;
    const { end, closed, unclosed } = scan(text, index);
    for (const opening of unclosed) neverClosed.add(opening);
    const object = closed ? parse(text.slice(index, end)) : undefined;
    if (!object) continue;
    spans.push({ object, start: index, end });
    readUpTo = end;
  }
  return spans;
}
