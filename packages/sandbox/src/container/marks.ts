// A channel's shell reports on its commands with lines that it puts between their output.

export interface MarkListener {
  onData(data: Buffer): unknown;
  onMark(words: string[]): void;
}

const MAX_MARK_BYTES = 100;

/** Returns a function to call with each chunk. A mark is `prefix`, some words and a newline, anywhere in a line. */
export function splitAtMarks(prefix: string, listener: () => MarkListener): (chunk: Buffer) => void {
  const start = Buffer.from(prefix);
  let held: Buffer = Buffer.alloc(0);
  return (chunk) => {
    let rest = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
    const passOn = (length: number): void => {
      if (length > 0) listener().onData(rest.subarray(0, length));
      rest = rest.subarray(length);
    };
    for (let at = rest.indexOf(start); at !== -1; at = rest.indexOf(start)) {
      passOn(at);
      const end = rest.indexOf("\n");
      if (end === -1) break;
      listener().onMark(rest.toString("latin1", start.length, end).trim().split(" "));
      rest = rest.subarray(end + 1);
    }
    // Hold back only what may be the start of a mark.
    const last = rest.lastIndexOf(start[0] ?? 0);
    const tail = rest.subarray(last, last + start.length);
    const mayBeMark = last !== -1 && rest.length - last < MAX_MARK_BYTES && start.subarray(0, tail.length).equals(tail);
    passOn(mayBeMark ? last : rest.length);
    held = rest;
  };
}
