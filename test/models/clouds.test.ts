import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { azure, bedrock, CLOUD_SECRET, gateway, vertex } from "../support/clouds.ts";
import { ONE_AGENT, scenario } from "../support/world.ts";

const NO_KEYS = { providers: [] };

for (const [name, setUp, args, env] of [
  ["Bedrock, with a profile", bedrock, []],
  ["Bedrock, with an API key", bedrock, [], { AWS_BEARER_TOKEN_BEDROCK: CLOUD_SECRET }],
  ["Claude on Vertex", vertex, []],
  ["Gemini on Vertex", vertex, ["--model", "vertex/carbon"]],
  ["Azure, with a login", azure, []],
  ["Azure, with a key", azure, [], { AZURE_OPENAI_API_KEY: CLOUD_SECRET }],
  ["a gateway", gateway, []],
]) {
  scenario(
    `${name}: a run is steered, interrupted and capped, and no command or file gets the credentials`,
    async (world) => {
      const cloud = await setUp(world);
      const run = await world.start(ONE_AGENT, ["--max-cost", "0.15", ...args]);
      const first = await world.model.next();
      await run.steer("an append");
      first.shell("env");
      const second = await world.model.next();
      assert.doesNotMatch(second.toolResults[0].content, /dummy-(?:cloud|header|session)|REDACTED/);
      second.delta("Wrong");
      await run.event("agent.text.delta");
      await run.steer("an interrupt", { interrupt: true });
      await second.closed;
      const third = await world.model.next();
      assert.deepEqual(third.steers, ["an append", "an interrupt"]);
      third.usage({ input: 100_000 }).shell("true");
      await run.event("run.paused");
      assert.equal(cloud.paths.length, 3);
      await world.ok(["unpause", "last", "--max-cost", "5"]);
      (await world.model.next()).say("Done.");
      await run.succeeded();
      assert.deepEqual(run.notices("assumed_price"), []);
      assert.doesNotMatch(world.read(run.journalPath), /dummy-(?:cloud|header|session)/);
    },
    { ...NO_KEYS, env },
  );
}

scenario(
  "a token is used again, and one that the cloud no longer takes is replaced",
  async (world) => {
    const cloud = await vertex(world);
    world.model.respond = (request) => {
      if (request.rounds === 1) cloud.revoked.add(`Bearer ${cloud.tokens[0]}`);
      return request.rounds < 2 ? request.shell("true") : request.say("Done.");
    };
    await (await world.start(ONE_AGENT)).succeeded();
    assert.deepEqual([cloud.paths.length, cloud.tokens.length], [3, 2]);
  },
  NO_KEYS,
);

for (const [title, setUp, logOut, advice] of [
  ["Amazon Bedrock", bedrock, (world) => rmSync(`${world.root}/.aws/config`), /aws sso login/],
  ["Google Vertex", vertex, (world) => rmSync(`${world.root}/google.json`), /gcloud auth/],
  ["Azure OpenAI", azure, (world) => world.write("../bin/az", "#!/bin/sh\nexit 1"), /az login/],
]) {
  scenario(
    `doctor and model test cover ${title}, and say how to log in`,
    async (world) => {
      await setUp(world);
      world.model.respond = (request) => request.say("OK");
      assert.match(await world.ok(["doctor"]), new RegExp(`✓ ${title}`));
      const { results } = await world.json(["model", "test"]);
      assert.ok(results.some(({ result }) => result === "pass"));
      logOut(world);
      for (const args of [["doctor"], ["exec", "task"]]) {
        const { code, stdout, stderr } = await world.cli(args);
        assert.equal(code, 1);
        assert.match(stdout + stderr, advice);
      }
    },
    NO_KEYS,
  );
}
