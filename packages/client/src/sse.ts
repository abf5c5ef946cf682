/** The data of each server-sent event. The supervisor sends one `data:` line for each. */
export async function* dataOf(text: AsyncIterable<string>): AsyncGenerator<string> {
  let partial = "";
  for await (const chunk of text) {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) if (line.startsWith("data:")) yield line.slice("data:".length);
  }
}
