// Comments, images, rules and the agent's own questions, with the real agents.
import assert from "node:assert/strict";
import { png } from "../support/images.ts";
import { eventually } from "../support/processes.ts";
import {
  AGENTS,
  callShell,
  GUARD,
  nextRequest,
  startOn,
  startOpencode,
  timesIn,
  withAgents,
} from "../support/real-agents.ts";
import { heldUntil } from "../support/world.ts";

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
/** Only Codex's older models have a tool that waits for the answer. They also call their tools without a script. */
const WAITS = { claude: [], codex: ["--model", "gpt-5.4"] };

const asked = (run, text) => run.event("interview.started", ({ properties }) => properties.question === text);

/** Each answer is in the conversation once, whether the worker is killed or interrupted just after it or later. */
async function answersComeOnce(world, run, ask) {
  const nextWith = async (text) => {
    let request = await nextRequest(world);
    while (!timesIn(request, text)) request = await nextRequest(world);
    return request;
  };
  const answer = async (request, question, text) => {
    request.tool(...ask(question)).finish();
    await asked(run, question);
    await run.answer(text);
    return nextRequest(world);
  };
  const kill = async (mark) => {
    const { worker_pid } = await run.summary();
    // Stopped first, so that only its successor can deliver the mark.
    process.kill(worker_pid, "SIGSTOP");
    await run.steer(mark);
    await world.kill(worker_pid);
    return nextWith(mark);
  };
  let request = await answer(await nextRequest(world), "First?", "answer-one");
  await run.steer("mark-one", { interrupt: true });
  request = await nextWith("mark-one");
  assert.equal(timesIn(request, "answer-one"), 1);
  await answer(request, "Second?", "answer-two");
  request = await kill("mark-two");
  const counts = () => ["answer-one", "answer-two"].map((text) => timesIn(request, text));
  assert.deepEqual(counts(), [1, 1]);
  request = await kill("mark-three");
  assert.deepEqual(counts(), [1, 1]);
  request.say("Done.");
  await run.succeeded();
}

for (const [program, ask] of Object.entries(ASKS)) {
  withAgents(`${program}: an answer comes once across an interrupt and two kills`, async (world) =>
    answersComeOnce(world, await startOn(world, program, ...WAITS[program]), (question) => ask([question])),
  );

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
      const run = await startOn(world, program, "--permissions", "read-only", ...WAITS[program]);
      (await world.model.next()).tool(...ask(["For tests?", "For production?"])).finish();
      assert.match((await asked(run, "For tests?")).properties.context_display, /SQLite: one file/);
      await run.answer("sqlite");
      await asked(run, "For production?");
      await run.answer("own-words");
      let request = await world.model.next();
      // Codex gives the answers in any order.
      for (const answer of [/SQLite/, /own-words/]) assert.match(request.toolResults.at(-1).content, answer);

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
    const run = await startOn(world, program, "--auto-approve", ...WAITS[program]);
    (await world.model.next()).tool(...ask(["For tests?"])).finish();
    (await world.model.next()).say("Done.");
    await run.succeeded();
    assert.deepEqual(run.named("interview.started"), []);
  });
}

withAgents("codex: a question that it asks without waiting holds it until the answer, or a steer", async (world) => {
  const ask = (request, title) =>
    request.tool("request_user_input_async", { questions: [{ title, options: ["SQLite"] }] }).finish();
  // A request that it sends before it is stopped gets no reply.
  world.model.respond = (request) => {
    if (timesIn(request, "no-cache-at-all")) request.say("Done.");
    else if (timesIn(request, "own-words") && !timesIn(request, "For the cache?")) ask(request, "For the cache?");
    else if (request.rounds === 0) ask(request, "For tests?");
  };
  const run = await startOn(world, "codex");
  await asked(run, "For tests?");
  await run.answer("own-words");
  await asked(run, "For the cache?");
  await run.steer("no-cache-at-all");
  await run.succeeded();
  const last = world.model.requests.at(-1);
  assert.deepEqual(
    ["own-words", "no-cache-at-all", "did not answer"].map((text) => timesIn(last, text)),
    [1, 1, 1],
  );
});

withAgents(
  "codex: a question that it asks without waiting outlasts a pause, an interrupt and a killed worker",
  async (world) => {
    const titles = ["Paused?", "Interrupted?", "Killed?"];
    const replies = ["after-the-pause", "an-interrupt", "after-the-kill"];
    world.model.respond = (request) => {
      const answered = replies.filter((text) => timesIn(request, text)).length;
      const title = titles[answered];
      if (!title) request.say("Done.");
      else if (!timesIn(request, title)) request.tool("request_user_input_async", { questions: [{ title }] }).finish();
    };
    const run = await startOn(world, "codex");
    await asked(run, "Paused?");
    await world.ok(["pause", "last"]);
    await run.answer("after-the-pause");
    await world.ok(["unpause", "last"]);
    await asked(run, "Interrupted?");
    await run.steer("an-interrupt", { interrupt: true });
    await asked(run, "Killed?");
    await world.kill((await run.summary()).worker_pid);
    await eventually(async () => (await run.summary()).worker_pid === null);
    await run.answer("after-the-kill");
    await run.succeeded();
    assert.deepEqual(
      replies.map((text) => timesIn(world.model.requests.at(-1), text)),
      [1, 1, 1],
    );
    assert.equal(run.named("interview.started").length, 3);
  },
);

for (const program of Object.keys(AGENTS))
  withAgents(
    `${program}: it gets images with its task, during a tool, in an interrupt and after a kill`,
    async (world) => {
      const files = await Promise.all(["red", "green", "blue", "black"].map((color) => png(color)));
      const flags = files.map((file, at) => ["--image", world.write(`../${at}.png`, file)]);
      const nextWith = async (count) => {
        let request = await world.model.next();
        while (!request.images.some(({ bytes }) => bytes.equals(files[count - 1]))) request = await world.model.next();
        assert.deepEqual(
          request.images.map(({ base64 }) => base64),
          files.slice(0, count).map((file) => file.toString("base64")),
        );
        return request;
      };
      const run = await startOn(world, program, ...flags[0]);
      callShell(await nextWith(1), heldUntil("go"));
      await run.event("agent.tool.started");
      await world.ok(["steer", "last", ...flags[1], "one"]);
      world.release("go");
      await nextWith(2);
      await world.ok(["steer", "last", "--interrupt", ...flags[2], "two"]);
      (await nextWith(3)).delta("Looking.");
      await run.event("agent.steering.injected", ({ properties }) => properties.text === "two");
      await world.ok(["steer", "last", "--follow-up", ...flags[3], "three"]);
      world.model.respond = (request) => !timesIn(request, "3.png") && request.say("Nearly.");
      await world.kill((await run.summary()).worker_pid);
      (await nextWith(4)).say("Done.");
      await run.succeeded();
    },
  );

const ACP_AGENTS = {
  gemini: { start: (world, args) => startOn(world, "gemini", ...args), tool: "mcp_fabro_ask_operator" },
  opencode: { start: startOpencode, tool: "fabro_ask_operator" },
};

for (const [program, { start, tool }] of Object.entries(ACP_AGENTS)) {
  withAgents(`${program}: an answer comes once across an interrupt and two kills`, async (world) =>
    answersComeOnce(world, await start(world, []), (question) => [tool, { question }]),
  );

  withAgents(
    `${program}: it has the rules in its instructions, and gets a comment and an image after a kill`,
    async (world) => {
      world.commit({ ".fabro/rules.md": "- use pnpm-only\n", "api.js": "one\nquoted-line\n" });
      const run = await start(world, ["--auto-approve"]);
      const first = await nextRequest(world);
      assert.deepEqual([first.raw.split("use pnpm-only").length - 1, first.toolNames.includes(tool)], [2, false]);
      await world.ok(["pause", "last"]);
      await world.kill((await run.summary()).worker_pid);
      const image = await png("red");
      await world.ok(["steer", "last", "--at", "api.js:2", "--image", world.write("../a.png", image), "keep this"]);
      await world.ok(["unpause", "last"]);
      let request = await nextRequest(world);
      while (!timesIn(request, "quoted-line")) request = await nextRequest(world);
      assert.deepEqual([timesIn(request, "quoted-line"), request.images.map(({ bytes }) => bytes)], [1, [image]]);
      request.say("Done.");
      await run.succeeded();
    },
  );

  withAgents(`${program}: its questions are answered, or ended by a steer, or answered after a kill`, async (world) => {
    const run = await start(world, ["--permissions", "read-only"]);
    const nextWith = async (text) => {
      let request = await nextRequest(world);
      while (!timesIn(request, text)) request = await nextRequest(world);
      return request;
    };
    (await nextRequest(world)).tool(tool, { question: "For tests?", options: ["Postgres", "SQLite"] }).finish();
    await asked(run, "For tests?");
    await run.answer("sqlite");
    let request = await nextRequest(world);
    assert.match(request.toolResults.at(-1).content, /The operator answered: SQLite/);

    request.tool(tool, { question: "For the cache?" }).finish();
    await asked(run, "For the cache?");
    await run.steer("no-cache-at-all");
    request = await nextWith("no-cache-at-all");

    request.tool(tool, { question: "For the queue?" }).finish();
    await asked(run, "For the queue?");
    await world.kill((await run.summary()).worker_pid);
    await eventually(async () => (await run.summary()).worker_pid === null);
    await run.answer("after-the-kill");
    (await nextWith("after-the-kill")).say("Done.");
    await run.succeeded();
    const calls = run.named("agent.tool.completed").map(({ properties }) => properties.tool_name);
    assert.deepEqual([run.named("interview.started").length, calls], [3, Array(3).fill("ask_user")]);
  });
}
