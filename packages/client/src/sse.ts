/** The data of server-sent events, a chunk at a time. The supervisor sends one `data:` line for each. */
export async function* dataOf(text: AsyncIterable<string>): AsyncGenerator<string[]> {
  let partial = "";
  for await (const chunk of text) {
    const lines = chunk.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    yield lines.filter((line) => line.startsWith("data:")).map((line) => line.slice("data:".length));
  }
}
