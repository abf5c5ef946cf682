import assert from "node:assert/strict";
import { scenario, workflow } from "../support/world.ts";

scenario("a reader of all runs' events that falls far behind still gets each, in order", async (world) => {
  const file = world.write("flow.fabro", workflow('work [prompt="Work"]; start -> work -> exit'));
  const run = await world.handle((await world.json(["create", file])).run_id);
  const unread = await world.open("GET", "/api/v1/attach");
  const first = run.journal().length + 1;
  // Far more than the socket's buffers and the supervisor's hold together.
  for (let count = 0; count < 60; count++) await run.steer("look", { attachment: "x".repeat(32_000) });
  await run.api("POST", "/cancel");
  await run.ended();

  let text = "";
  for await (const chunk of unread.setEncoding("utf8")) {
    text += chunk;
    if (text.includes('"run.failed"') && text.endsWith("\n\n")) break;
  }
  const seen = text.match(/(?<=^data: ).*/gm).map((line) => JSON.parse(line).seq);
  assert.deepEqual(
    seen,
    run
      .journal()
      .map(({ seq }) => seq)
      .filter((seq) => seq >= first),
  );
});
