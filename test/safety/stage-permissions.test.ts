import assert from "node:assert/strict";
import { scenario, workflow } from "../support/world.ts";

const write = (request, name) => request.tool("write_file", { file_path: name, content: "" }).finish();

scenario(
  "a node lowers the level for its stage, whatever was allowed elsewhere, and cannot raise it",
  async (world) => {
    const source = workflow(
      `build [prompt=Build, permissions=full]; plan [prompt=Plan, permissions="read-only"]; start -> build -> plan -> exit`,
    );
    const run = await world.start(source, ["--permissions", "read-write"]);
    const asked = (stage) => run.stage("interview.started", stage);
    (await world.model.next()).shell("touch built");
    await asked("build@1");
    await run.answer("R");
    (await world.model.next()).say("Built.");

    (await world.model.next()).shell("touch planned");
    await asked("plan@1");
    await run.answer("D");
    write(await world.model.next(), "planned");
    await run.event("interview.started", ({ properties }) => /write_file/.test(properties.question));
    await run.answer("D");
    const last = await world.model.next();
    assert.match(last.toolResults.at(-1).content, /beyond this stage's permissions \(read-only\)/);
    last.say("Planned.");
    await run.succeeded();
    assert.deepEqual([world.exists("built"), world.exists("planned")], [true, false]);
  },
);

scenario("a note that is sent with an allowed call reaches the agent", async (world) => {
  const run = await world.start(workflow("work [prompt=Work]; start -> work -> exit"), ["--permissions", "read-only"]);
  write(await world.model.next(), "a");
  await run.event("interview.started");
  assert.match(await world.ok(["questions"]), /use write_file\?\n.*\| +"file_path": "a"/s);
  await run.answer("O", { note: "Leave b alone" });
  const next = await world.model.next();
  assert.match(JSON.stringify(next.body), /Leave b alone/);
  next.say("Done.");
  await run.succeeded();
  assert.deepEqual(
    (await run.receipts()).map(({ status }) => status),
    ["delivered"],
  );
});
