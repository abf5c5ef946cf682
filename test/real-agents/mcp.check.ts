// The user's own Claude Code and Codex, with fabro as their MCP server, and both as a run's agent with fabro's tools.
import assert from "node:assert/strict";
import { eventually } from "../support/processes.ts";
import { AGENTS, startOn, withAgents } from "../support/real-agents.ts";
import { livedIn } from "../support/remote.ts";
import { userState } from "../support/repository.ts";
import { toldIn } from "../support/undo.ts";

const idsIn = (request) => [...new Set(toldIn(request).match(/(?<=run_id\\+":\\+")\w{26}/g))];

withAgents(
  "Claude Code starts two runs through fabro mcp, steers one, waits for both and reads their diffs",
  async (world) => {
    await livedIn(world);
    const before = userState(world);
    await world.ok(["mcp", "init", "claude"]);
    const firsts = [];
    const script = [
      () => ["create", { runs: [{ task: "Write ONE" }, { task: "Write TWO" }] }],
      async ([one]) => {
        await eventually(() => firsts.length === 2);
        return ["interact", { run_id: one, action: "message", message: "also write three" }];
      },
      (ids) => {
        for (const request of firsts) request.shell(`echo made > ${/ONE|TWO/.exec(request.prompt)}.txt`);
        return ["gather", { run_ids: ids }];
      },
      ([one]) => ["diff", { run_id: one }],
      ([, two]) => ["diff", { run_id: two }],
    ];
    let last = null;
    const answer = async (request) => {
      if (!/Delegate/.test(request.userTexts.join())) {
        if (request.toolResults.length === 0) return firsts.push(request);
        return request.steers.length === request.toolResults.length
          ? request.shell("echo steered > three.txt")
          : request.say("Written.");
      }
      last = request;
      const [name, input] = (await script[request.toolResults.length]?.(idsIn(request))) ?? [];
      return name ? request.tool(`mcp__fabro__fabro_run_${name}`, input).finish() : request.say("Both are done.");
    };
    world.model.respond = (request) => void answer(request);
    const args = ["-p", "Delegate", "--allowedTools", "mcp__fabro"];
    const { stdout, stderr } = await world.exec("claude", args, { input: "" }).done;
    assert.match(stdout, /Both are done/, stderr);
    const [, steered, gathered, one, two] = last.toolResults.map(({ content }) => JSON.stringify(content));
    assert.match(steered, /queued/);
    assert.equal(gathered.match(/succeeded/g).length, 2);
    assert.deepEqual(
      [one, two].map((diff) => diff.match(/(?<=\+\+\+ b\/)[\w.]+/g)),
      [["ONE.txt", "three.txt"], ["TWO.txt"]],
    );
    assert.deepEqual((await world.handle(idsIn(last)[0])).named("run.steer")[0].actor, {
      kind: "agent",
      name: "claude-code",
    });
    assert.deepEqual(userState(world), before);
  },
);

withAgents("a run that Codex starts through fabro mcp has the user's keys", async (world) => {
  world.commit();
  await world.ok(["mcp", "init", "codex"]);
  let hasAsked = false;
  world.model.respond = (request) => {
    if (request.wire !== "openai" || hasAsked) return request.say("Done.");
    hasAsked = true;
    return request.tool("mcp__fabro::fabro_run_create", { runs: [{ task: "Work" }] }).finish();
  };
  const provider = `{name="own",base_url="${world.model.url}/v1",env_key="OPENAI_API_KEY",wire_api="responses"}`;
  const settings = ["-c", "model_provider=own", "-c", `model_providers.own=${provider}`];
  // Codex waits only for a required server before its first request, which is the one that the script answers.
  settings.push("-c", "mcp_servers.fabro.required=true");
  const args = ["exec", "--dangerously-bypass-approvals-and-sandbox", ...settings, "Delegate"];
  const { stderr } = await world.exec("codex", args, { input: "" }).done;
  assert.equal((await world.cli(["wait", "last"])).code, 0, stderr);
});

for (const program of ["claude", "codex"])
  withAgents(`as a run's agent, ${program} gets the run's tools, and none from the user's own entry`, async (world) => {
    world.commit();
    await world.ok(["mcp", "init", program]);
    world.settings("[run.agent]\nfabro_tools = true");
    let first = null;
    world.model.respond = (request) => {
      if (first) return request.say("Done.");
      first = request;
      return request
        .tool(`mcp__fabro_runs${program === "codex" ? "::" : "__"}fabro_run_create`, {
          runs: [{ task: "Later", start: false }],
        })
        .finish();
    };
    const run = await startOn(world, program);
    await run.succeeded();
    assert.doesNotMatch(first.raw, /fabro_run_apply/);
    const [child] = await world.json(["ps", "-a"]);
    assert.deepEqual(
      [child.parent, (await world.handle(child.run_id)).named("run.created")[0].properties.settings.provider],
      [{ run_id: run.id, depth: 1 }, AGENTS[program].provider],
    );
  });
