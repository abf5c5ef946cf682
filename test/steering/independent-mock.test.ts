// Steering against a mock that others wrote, so that a misreading of a format is not simply made twice.
import assert from "node:assert/strict";
import { EventEmitter, on } from "node:events";
import { LLMock } from "@copilotkit/aimock";
import { isAlive } from "../support/processes.ts";
import { heldUntil, ONE_AGENT, PROVIDERS, scenario, workflow } from "../support/world.ts";

const shell = (command) => ({ toolCalls: [{ name: "shell", arguments: JSON.stringify({ command }) }] });

async function startMock(world) {
  const mock = new LLMock({ host: "127.0.0.1", port: 0 });
  const arrivals = new EventEmitter();
  const requests = on(arrivals, "request");
  const ask = ({ messages }) => new Promise((reply) => arrivals.emit("request", { messages, reply }));
  const streamingProfile = { tps: 20 };
  const isSlow = ({ messages }) => /speak slowly(?!.*in a stream)/.test(JSON.stringify(messages));
  mock.on({ predicate: isSlow }, ask, { chunkSize: 10, streamingProfile });
  mock.on({}, ask);
  const url = await mock.start();
  world.cleanups.push(() => {
    // It plays a stream to its end even if nobody listens, and stops only once the worker has hung up.
    streamingProfile.tps = Number.POSITIVE_INFINITY;
    void mock.stop();
  });
  const next = async () => {
    const [{ messages, reply }] = (await requests.next()).value;
    const text = JSON.stringify(messages);
    return { reply, text, steers: [...text.matchAll(/\[Operator steering\]: ([a-z ]+)/g)].map(([, steer]) => steer) };
  };
  return { url, next };
}

for (const provider of PROVIDERS) {
  scenario(
    `${provider}: every kind of steer lands once and in order`,
    async (world) => {
      const { url, next } = await startMock(world);
      const run = await world.start(ONE_AGENT, [], { env: { [`${provider.toUpperCase()}_BASE_URL`]: url } });
      const toolPrinted = (text) =>
        run.event("agent.tool.output.delta", ({ properties }) => properties.delta.includes(text));

      (await next()).reply(shell(`echo waiting; ${heldUntil("go")}; echo $((6 * 7))`));
      await toolPrinted("waiting");
      await run.steer("afterwards", { follow_up: true });
      await run.steer("speak slowly");
      world.release("go");
      const appended = await next();
      assert.match(appended.text, /waiting\\+n42/);
      assert.deepEqual(appended.steers, ["speak slowly"]);

      appended.reply({ content: "discarded ".repeat(1000) });
      await run.event("agent.text.delta");
      await run.steer("in a stream", { interrupt: true });
      (await next()).reply(shell("echo sleeping; sleep 600"));
      await toolPrinted("sleeping");
      await run.steer("in a tool", { interrupt: true });
      const interrupted = await next();
      assert.match(interrupted.text, /interrupted.*sleeping/);
      assert.doesNotMatch(interrupted.text, /"d(is?)?"|discarded/);

      await world.kill((await run.summary()).worker_pid);
      interrupted.reply({ content: "Unheard." });
      const relaunched = await next();
      await run.steer("late");
      relaunched.reply({ content: "The plan." });
      (await next()).reply({ content: "Got it." });
      const last = await next();
      assert.deepEqual(last.steers, ["speak slowly", "in a stream", "in a tool", "late", "afterwards"]);
      last.reply({ content: "Done." });
      await run.succeeded();
      assert.equal(run.named("stage.completed")[1].properties.response, "The plan.\n\nGot it.\n\nDone.");
      assert.deepEqual(run.named("agent.llm.retry"), []);
    },
    { providers: [provider] },
  );

  scenario(
    `${provider}: an interrupt ends a silent request, a retry wait, a reply with a call and a stubborn tool`,
    async (world) => {
      const { url, next } = await startMock(world);
      const run = await world.start(ONE_AGENT, [], { env: { [`${provider.toUpperCase()}_BASE_URL`]: url } });
      const interrupt = (text) => run.steer(text, { interrupt: true }).then(next);

      const silent = await next();
      const limited = await interrupt("in silence");
      silent.reply({ content: "Unheard." });
      limited.reply({ error: { message: "Slow down", type: "rate_limit_error" }, status: 429, retryAfter: 59 });
      assert.equal((await run.event("agent.llm.retry")).properties.delay_secs, 59);

      (await interrupt("speak slowly")).reply({ content: "calling ".repeat(1000), ...shell("touch ran") });
      await run.event("agent.text.delta");
      (await interrupt("in a stream")).reply(shell(`sh -c 'trap "" TERM; echo $$; while :; do sleep 1; done' & wait`));
      const pid = Number((await run.event("agent.tool.output.delta")).properties.delta);
      const last = await interrupt("in a tool");
      assert.deepEqual(last.steers, ["in silence", "speak slowly", "in a stream", "in a tool"]);
      assert.deepEqual([isAlive(pid), world.exists("ran"), run.named("agent.tool.started").length], [false, false, 1]);
      last.reply({ content: "Done." });
      await run.succeeded();
    },
    { providers: [provider] },
  );

  scenario(
    `${provider}: a steer is buffered, named for a prompt stage, and history for later stages`,
    async (world) => {
      const { url, next } = await startMock(world);
      const stages = `hold [script="${heldUntil("go")}"]; ask [shape=tab, prompt=Ask]; a [prompt=A]; b [prompt=B]`;
      const run = await world.start(workflow(`${stages}; start -> hold -> ask -> a -> b -> exit`), [], {
        env: { [`${provider.toUpperCase()}_BASE_URL`]: url },
      });
      await run.event("command.started");
      await run.steer("for the agent", { interrupt: true });
      await run.steer("for the prompt", { stage: "ask" });
      world.release("go");
      const requests = [];
      for (const content of ["Asked.", "Did a.", "Did b."]) {
        requests.push(await next());
        requests.at(-1).reply({ content });
      }
      await run.succeeded();
      assert.deepEqual(
        requests.map(({ steers }) => steers),
        [["for the prompt"], ["for the agent"], []],
      );
      assert.match(requests[2].text, /Earlier corrections.*- for the agent/);
      assert.doesNotMatch(requests[2].text, /for the prompt/);
    },
    { providers: [provider] },
  );
}
