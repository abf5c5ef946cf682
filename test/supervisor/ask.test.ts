import assert from "node:assert/strict";
import { readdirSync, readFileSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { ROUTES } from "@fabro/protocol";
import { ALIASES } from "../../packages/models/src/model-table.ts";
import { spawnInProcess } from "../../packages/supervisor/src/workers/spawn-worker.ts";
import { runWorker } from "../../packages/worker/src/worker.ts";
import { superviseInProcess } from "../support/in-process.ts";
import { commandLineOf, eventually, processesWithHome } from "../support/processes.ts";
import { ROOT, scenario } from "../support/world.ts";

const SCRIPT = 'x [script="echo the needle"]; start -> x -> exit';

/** Starts `fabro ask`, and gives a function that makes one tool call and returns its result. */
async function startAsking(world, run, question = "What happened?", flags = []) {
  const asking = { command: world.spawn(["ask", run.id, question, ...flags]), request: await world.model.next() };
  asking.call = async (name, input) => {
    asking.request.tool(name, input).finish();
    asking.request = await world.model.next();
    const { content, is_error } = asking.request.toolResults.at(-1);
    return is_error ? `ERROR ${content}` : content;
  };
  return asking;
}

/** Presses Ctrl-C in `fabro ask --json`, once it is following the turn and the turn's request is in the journal. */
async function interrupt(command) {
  await command.shows(/"agent\.llm\.started"/);
  command.child.kill("SIGINT");
  return command.done;
}

function logOf(pid) {
  try {
    return readlinkSync(`/proc/${pid}/fd/2`);
  } catch {
    return "";
  }
}

async function sessionOf(run) {
  const [session] = (await run.api("GET", "/sessions")).body.data;
  return { ...session, path: `/api/v1/sessions/${session.id}` };
}

scenario(
  "it reads its own run and workspace, and is refused another run, a file outside and every write",
  async (world) => {
    world.commit({ "inside.txt": "inside\n" });
    world.write(`${world.root}/outside/secret.txt`, "outside\n");
    const [other, run] = [await world.finish(SCRIPT), await world.finish(SCRIPT)];
    const workspace = (await world.ok(["path", run.id])).trim();
    symlinkSync(`${world.root}/outside`, `${workspace}/link`);
    symlinkSync(`${world.root}/outside/secret.txt`, `${workspace}/file-link`);
    const [journal, files] = [run.journal(), readdirSync(workspace)];
    const { command, call, ...asking } = await startAsking(world, run);
    assert.deepEqual(asking.request.toolNames, ["fabro_run_get", "fabro_run_events", "read_file", "grep", "glob"]);

    assert.equal(JSON.parse(await call("fabro_run_get", {})).stages[0].id, "x@1");
    assert.match(
      await call("fabro_run_events", { search: "NEEDLE", event: "command.c" }),
      /^\{"seq".*the needle.*\n\[There are no more\.\]$/,
    );
    assert.equal(await call("read_file", { file_path: "inside.txt" }), "1\tinside\n");
    for (const tool of ["fabro_run_get", "fabro_run_events"])
      assert.match(await call(tool, { run_id: other.id }), /^ERROR 403: This token is only for/);
    for (const path of [
      "../../../../outside/secret.txt",
      `${world.root}/outside/secret.txt`,
      "link/secret.txt",
      "file-link",
      "~/home/token",
    ])
      assert.match(
        await call("read_file", { file_path: path }),
        /^ERROR Refused: .* is outside the run's workspace/,
        path,
      );
    for (const [tool, input] of [
      ["grep", { pattern: "outside", path: "link" }],
      ["glob", { pattern: "*", path: ".." }],
      ["list_dir", { path: "link" }],
      ["read_many_files", { paths: ["inside.txt", "file-link"] }],
    ])
      assert.match(await call(tool, input), /^ERROR Refused/, tool);
    assert.equal(await call("grep", { pattern: "side" }), "inside.txt:1:inside");
    for (const tool of ["write_file", "edit_file", "apply_patch", "shell", "web_fetch", "spawn_agent"])
      assert.match(
        await call(tool, { file_path: "new.txt", content: "x", command: "touch new.txt" }),
        /^ERROR There is no tool/,
      );

    world.model.requests.at(-1).say("It went \u001b[2Jwell.");
    assert.deepEqual(await command.done.then(({ code, stdout }) => [code, stdout]), [0, "It went well.\n"]);
    assert.deepEqual([run.journal(), readdirSync(workspace)], [journal, files]);
  },
);

scenario("the API itself holds the worker's token to reading one run", async (world) => {
  let token = null;
  const spawnWorker = spawnInProcess((stdio) => {
    stdio.input.on("data", (chunk) => (token ??= /"token":"([^"]+)"/.exec(chunk)?.[1]));
    return runWorker(stdio);
  });
  await superviseInProcess(world, { spawnWorker });
  const [other, run] = [await world.finish(SCRIPT), await world.finish(SCRIPT)];
  world.model.respond = (request) => request.say("Fine.");
  await world.ok(["ask", run.id, "How is it?"]);
  const session = await sessionOf(run);
  const statusOf = async (method, path, bearer = token) =>
    (await world.api(method, path, undefined, { authorization: `Bearer ${bearer}` })).status;
  for (const [method, template] of Object.values(ROUTES).map(({ at }) => at.split(" "))) {
    const pathFor = ({ id }) =>
      template
        .replace("{id}", id)
        .replace("{session}", session.id)
        .replace(/\{\w+\}/g, "x");
    assert.equal(await statusOf(method, pathFor(other)), 403, `${method} ${template}`);
    assert.equal(
      (await statusOf(method, pathFor(run))) === 403,
      // The other attempts are other runs.
      method !== "GET" || !template.includes("{id}") || template.endsWith("/attempts"),
      `${method} ${template}`,
    );
  }
  assert.equal(await statusOf("GET", `/api/v1/runs/${other.id}`, token.replace(run.id, other.id)), 401);
});

scenario("a long run is read in pages that fit", async (world) => {
  world.model.respond = (request) =>
    request.rounds < 60 ? request.shell(`seq ${3000 + request.rounds}`) : request.say("Done.");
  const run = await world.finish('work [prompt="Work"]; start -> work -> exit');
  world.model.respond = undefined;
  const { call } = await startAsking(world, run);
  const seen = [];
  for (let since_seq = 1; since_seq; ) {
    const page = await call("fabro_run_events", { since_seq, limit: 1000 });
    assert.ok(page.length < 30_000);
    seen.push(
      ...page
        .split("\n")
        .slice(0, -1)
        .map((line) => Number(/^\{"seq":(\d+)/.exec(line)[1])),
    );
    since_seq = Number(/since_seq (\d+)\. The last/.exec(page)?.[1]);
  }
  assert.deepEqual(
    seen,
    run.journal().map(({ seq }) => seq),
  );
  assert.match(await call("fabro_run_events", { since_seq: -1 }), /^\{[^\n]*run\.completed[^\n]*\n\[There/);
  assert.match(await call("fabro_run_events", { event: "agent.tool.completed", limit: 1 }), /\\n120\\n/);
});

scenario(
  "a turn and its steer outlast a killed worker and a killed supervisor, and the next turn remembers them",
  async (world) => {
    const run = await world.finish(SCRIPT);
    const { command, request } = await startAsking(world, run);
    request.delta("Lost with the worker");
    const { path, active_turn } = await sessionOf(run);
    const busy = await world.api("POST", `${path}/turns`, { input: "Another" });
    assert.deepEqual([busy.code, busy.headers["x-fabro-active-turn-id"]], ["session_active_turn", active_turn.id]);
    const steer = { text: "be brief", id: "01ARZ3NDEKTSV4RRFFQ69G5FAV" };
    for (const _ of [1, 2])
      assert.equal((await world.api("POST", `${path}/turns/${active_turn.id}/steer`, steer)).status, 202);

    // The spare worker still logs to the supervisor's own file.
    const isAsking = (pid) => / worker $/.test(commandLineOf(pid)) && logOf(pid).includes("/sessions/");
    const workers = () => processesWithHome(world.root).filter(isAsking);
    await world.kill(await eventually(() => workers().length === 1 && workers()[0]));
    assert.deepEqual((await world.model.next()).steers, ["be brief"]);
    await world.kill(await world.supervisorPid());
    const again = await world.model.next();
    assert.deepEqual([again.userTexts.length, again.steers, again.assistantTexts], [2, ["be brief"], []]);
    again.say("It printed a needle.");
    assert.equal((await command.done).stdout, "It printed a needle.\n");
    await eventually(() => workers().length === 0);

    await world.ok(["server", "stop"]);
    const next = await startAsking(world, run, "Where?", ["--json"]);
    assert.deepEqual(
      [next.request.userTexts.at(-1), next.request.assistantTexts],
      ["Where?", ["It printed a needle."]],
    );
    assert.equal((await interrupt(next.command)).code, 130);
    const names = (await world.api("GET", `${path}/events`)).body.data.map(({ event }) =>
      event.replace("run.session.", ""),
    );
    assert.deepEqual(
      names.filter((name) => /^turn|steer|message/.test(name)).join(),
      "turn.started,user_message,steer,user_message,assistant_message,turn.succeeded,turn.started,user_message,turn.interrupted",
    );
    assert.equal((await world.api("POST", `${path}/turns/${active_turn.id}/interrupt`)).code, "turn_not_active");
    assert.doesNotMatch((await world.sh(`cat ${world.home}/runs/${run.id}/sessions/*/*`)).stdout, /dummy-key/);

    world.model.respond = (fresh) => fresh.say(`${fresh.userTexts.length} message`);
    assert.equal(await world.ok(["ask", run.id, "--new", "Hello"]), "1 message\n");
  },
);

scenario("it says why it is not available, and why a turn failed", async (world) => {
  world.commit();
  const run = await world.finish(SCRIPT);
  const availability = async () => Object.values((await run.summary()).ask_fabro);
  assert.deepEqual(await availability(), [false, null, "llm_unconfigured"]);
  assert.match(
    (await world.cli(["ask", run.id, "Why?"], { env: { ANTHROPIC_API_KEY: "" } })).stderr,
    /No model has a key/,
  );
  assert.match((await world.cli(["ask", run.id, "Why?", "--model", "gpt-5.4"])).stderr, /needs OPENAI_API_KEY/);
  await world.web();
  assert.deepEqual(await availability(), [true, ALIASES.get("sonnet"), null]);

  world.model.respond = (request) => request.fail(400, "No such model");
  const { code, stderr } = await world.cli(["ask", run.id, "Why?"]);
  assert.deepEqual([code, /No such model/.test(stderr), (await sessionOf(run)).status], [1, true, "failed"]);
  rmSync((await world.ok(["path", run.id])).trim(), { recursive: true });
  assert.deepEqual(await availability(), [false, null, "no_sandbox"]);
});

scenario("a session stored in format 1 goes on", async (world) => {
  const run = await world.finish(SCRIPT);
  const stored = readFileSync(join(ROOT, "fixtures", "sessions", "format-1.jsonl"), "utf8");
  const [storedRun, own] = JSON.parse(stored.split("\n")[0]).session_id.split("-");
  world.write(`${world.home}/runs/${run.id}/sessions/${own}/events.jsonl`, stored.replaceAll(storedRun, run.id));
  const { request } = await startAsking(world, run, "And then?");
  assert.deepEqual(
    [request.prompt, request.steers, request.toolResults.length, request.assistantTexts.at(-1)],
    ["What happened?", ["be brief"], 1, "It printed a needle."],
  );
});

scenario("in a workspace that holds fabro's home, no search reaches that", async (world) => {
  const run = await world.finish(SCRIPT, [], { cwd: world.root });
  const { call } = await startAsking(world, run);
  for (const [tool, input] of [
    ["grep", { pattern: "fabro_dev" }],
    ["list_dir", { path: "." }],
    ["read_file", { file_path: "home/token" }],
  ])
    assert.match(await call(tool, input), /^ERROR Refused/, tool);
  assert.match(await call("read_file", { file_path: "flow.fabro" }), /needle/);
});

scenario("the secrets of .env are masked in what it reads, and in the question", async (world) => {
  const key = "rk-dummy-0123456789";
  world.commit({ ".gitignore": ".env\n", "api/main.js": "" });
  world.write(".env", `STRIPE_KEY=${key}\n`);
  world.write("api/.env", "PGPASSWORD=dummy-pass-987\n");
  const run = await world.finish(SCRIPT, ["--goal", `rotate ${key}`]);
  const asking = await startAsking(world, run, `Is ${key} still used?`);
  assert.equal(await asking.call("read_file", { file_path: "api/.env" }), "1\tPGPASSWORD=REDACTED_PGPASSWORD\n");
  assert.match(JSON.stringify(asking.request.body), /Is REDACTED_STRIPE_KEY still used/);
  assert.match(JSON.stringify(run.journal()), /rotate REDACTED_STRIPE_KEY/);
  assert.ok(!JSON.stringify(run.journal()).includes(key));
});

scenario("a 40th reply that is the answer ends the turn well, and a 40th tool call does not", async (world) => {
  const run = await world.finish(SCRIPT);
  for (const [lastCall, code] of [
    [39, 0],
    [40, 1],
  ]) {
    world.model.respond = (request) =>
      request.rounds < lastCall
        ? request.tool("glob", { pattern: `*.${request.rounds}` }).finish()
        : request.say("Found it.");
    const asked = await world.cli(["ask", run.id, "--new", "Why?"]);
    assert.deepEqual(
      [asked.code, /Found it/.test(asked.stdout), /after 40 rounds/.test(asked.stderr)],
      [code, code === 0, code === 1],
    );
  }
});

scenario("creating a session again with its id gives the same one", async (world) => {
  const run = await world.finish(SCRIPT);
  const create = () => run.api("POST", "/sessions", { id: "01JABCDEFGHJKMNPQRSTVWXYZ0" });
  const [first, second] = await Promise.all([create(), create()]);
  assert.deepEqual([second.body.id, (await run.api("GET", "/sessions")).body.data.length], [first.body.id, 1]);
});

scenario("a conversation stops at the run's cap, which counts a request that was stopped", async (world) => {
  const run = await world.finish(SCRIPT, ["--max-total-tokens", "100"]);
  const { command } = await startAsking(world, run, "What happened?", ["--json"]);
  await interrupt(command);
  const { code, stderr } = await world.cli(["ask", run.id, "And then?"]);
  assert.match(stderr, /This conversation has used an estimated \d+ tokens, and its cap is 100.*--new/);
  assert.deepEqual([code, world.model.requests.length], [1, 1]);
  world.model.respond = (request) => request.say("Afresh.");
  assert.match(await world.ok(["ask", run.id, "--new", "And then?"]), /Afresh/);
});
