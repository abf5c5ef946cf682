/** ECMA-48: a control sequence, a control string up to its terminator, or a plain escape. Node's own stripper leaves most of a title. */
// biome-ignore lint/suspicious/noControlCharactersInRegex: they are what it is for.
const ESCAPE_SEQUENCE = /\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])/g;

/** Text from a model, a tool or a file is data: nothing in it may move the cursor, retitle the window or reorder a line. */
export function plain(text: string): string {
  return text
    .replace(ESCAPE_SEQUENCE, "")
    .replace(/\r\n?/g, "\n")
    .replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, "");
}
