/** ECMA-48 control sequences, control strings and plain escapes. Node's own stripper leaves most of a window title. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it is for.
const ESCAPE_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;

/** Strips escapes and control characters, so untrusted text cannot move the cursor, set the title or reorder a line. */
export function plain(text: string): string {
  return text
    .replace(ESCAPE_SEQUENCE, "")
    .replace(/\r\n?/g, "\n")
    .replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "");
}
