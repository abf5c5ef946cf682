// Comments, rules and the agent's own questions, with the real Claude Code and Codex.
import assert from "node:assert/strict";
import { eventually } from "../support/processes.ts";
import { GUARD, startOn, timesIn, withAgents } from "../support/real-agents.ts";

const options = [
  { label: "Postgres", description: "needs a server" },
  { label: "SQLite", description: "one file" },
];
const ASKS = {
  claude: (texts) => [
    "AskUserQuestion",
    { questions: texts.map((question) => ({ question, header: "Choice", options, multiSelect: false })) },
  ],
  codex: (texts) => [
    "request_user_input",
    { questions: texts.map((question, at) => ({ id: `id${at}`, question, header: "Choice", options })) },
  ],
};

const asked = (run, text) => run.event("interview.started", ({ properties }) => properties.question === text);

for (const [program, ask] of Object.entries(ASKS)) {
  withAgents(
    `${program}: it is told the rules outside its history too, and gets a comment across a killed worker`,
    async (world) => {
      world.commit({ ".fabro/rules.md": "- use pnpm-only\n", "api.js": "one\nquoted-line\n" });
      const run = await startOn(world, program);
      const first = await world.model.next();
      assert.equal(first.raw.split("use pnpm-only").length - 1, 2, "in its instructions and in the prompt");
      await world.ok(["steer", "last", "--at", "api.js:2", "keep this"]);
      await world.kill((await run.summary()).worker_pid);
      let request = await world.model.next();
      while (!timesIn(request, "quoted-line")) request = await world.model.next();
      assert.equal(timesIn(request, "quoted-line"), 1);
      request.say("Done.");
      await run.succeeded();
    },
  );

  withAgents(
    `${program}: its questions are answered, or ended by a steer, or answered after a killed worker`,
    async (world) => {
      world.settings(GUARD);
      const run = await startOn(world, program, "--permissions", "read-only");
      (await world.model.next()).tool(...ask(["For tests?", "For production?"])).finish();
      assert.match((await asked(run, "For tests?")).properties.context_display, /SQLite: one file/);
      await run.answer("sqlite");
      await asked(run, "For production?");
      await run.answer("own-words");
      let request = await world.model.next();
      assert.match(JSON.stringify(request.toolResults.at(-1).content), /SQLite.*own-words/);

      request.tool(...ask(["For the cache?"])).finish();
      await asked(run, "For the cache?");
      await run.steer("no-cache-at-all");
      request = await world.model.next();
      assert.deepEqual([timesIn(request, "no-cache-at-all"), timesIn(request, "did not answer")], [1, 1]);

      request.tool(...ask(["For the queue?"])).finish();
      await asked(run, "For the queue?");
      await world.kill((await run.summary()).worker_pid);
      await eventually(async () => (await run.summary()).worker_pid === null);
      await run.answer("after-the-kill");
      request = await world.model.next();
      assert.equal(timesIn(request, "after-the-kill"), 1);
      request.say("Done.");
      await run.succeeded();
      assert.equal(run.named("interview.started").length, 4);
    },
  );

  withAgents(`${program}: under --auto-approve it cannot ask`, async (world) => {
    const run = await startOn(world, program, "--auto-approve");
    (await world.model.next()).tool(...ask(["For tests?"])).finish();
    (await world.model.next()).say("Done.");
    await run.succeeded();
    assert.deepEqual(run.named("interview.started"), []);
  });
}
