import assert from "node:assert/strict";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { API_ERRORS, ROUTES } from "@fabro/protocol";
import { openApiDocument } from "@fabro/protocol/api";
import { createApp } from "../../packages/supervisor/src/http/app.ts";
import { startGitHub } from "../support/github.ts";
import { png } from "../support/images.ts";
import { assertDocumented } from "../support/openapi.ts";
import { needs } from "../support/terminal.ts";
import { scenario, workflow } from "../support/world.ts";

test("the document has exactly the supervisor's routes, every error code, and no reference that leads nowhere", () => {
  const served = createApp({ store: {} }).routes.filter(({ path }) => /^\/(?:api|health)/.test(path));
  const shapeOf = (route) => route.replace(/:\w+(?:\{.*\})?|\{\w+\}/g, "{}");
  assert.deepEqual(
    served.map(({ method, path }) => shapeOf(`${method} ${path}`)).sort(),
    Object.values(ROUTES)
      .map(({ at }) => shapeOf(at))
      .sort(),
  );
  const document = openApiDocument();
  const json = JSON.stringify(document);
  for (const code of Object.keys(API_ERRORS)) assert.ok(json.includes(code), code);
  for (const [, reference] of json.matchAll(/"\$ref":"([^"]*)"/g))
    assert.ok(
      reference
        .split("/")
        .slice(1)
        .reduce((part, key) => part?.[key], document),
      reference,
    );
});

test("a response that departs from the document is caught", () => {
  const check = (status, body) => () =>
    assertDocumented("GET", "/api/v1/runs/x/events", status, "application/json", body);
  const event = {
    id: "",
    ts: "2026-01-01T00:00:00.000Z",
    run_id: "",
    seq: 1,
    event: "agent.steer.queued",
    properties: { steer_id: "" },
  };
  check(200, { data: [event], meta: { has_more: false } })();
  assert.throws(check(200, { data: [{ ...event, properties: {} }], meta: { has_more: false } }));
  assert.throws(check(404, { errors: [{ status: "404", title: "", detail: "", code: "steer_not_found" }] }));
  assert.throws(check(418, {}));
});

scenario(
  "every operation succeeds as the document says",
  async (world) => {
    const succeeded = new Set();
    const ok = async (method, path, body) => {
      const response = await world.api(method, path === "/health" ? path : `/api/v1${path}`, body);
      assert.ok(response.status < 300, `${method} ${path}: ${response.detail}`);
      succeeded.add(response.operation);
      return response.body;
    };
    const streams = async (method, path, isLast, body) => {
      const response = await world.open(method, `/api/v1${path}`, body);
      const read = async () => {
        for await (const line of createInterface(response)) {
          if (!line.startsWith("data: ")) continue;
          const data = JSON.parse(line.slice(6));
          succeeded.add(assertDocumented(method, `/api/v1${path}`, 200, response.headers["content-type"], data));
          if (isLast(data)) return response.destroy();
        }
        assert.fail(`${path} ended early`);
      };
      return { read: read() };
    };

    world.commit();
    await startGitHub(world);
    world.settings('[run.artifacts]\ninclude = ["*.txt"]');
    const source = workflow(
      'work [prompt="Work"]; gate [shape=hexagon]; x [script="echo hi | tee made.txt"]; start -> work -> gate; gate -> x [label="Yes"]; x -> exit',
    );
    const { run_id } = await world.json(["create", world.write("flow.fabro", source)]);
    const [run, at] = [await world.handle(run_id), `/runs/${run_id}`];
    const isEnd = ({ event }) => event === "run.completed";
    const following = [
      await streams("GET", `${at}/attach?live=true&activity=true&since_seq=1`, isEnd),
      await streams("GET", "/attach?live=true", isEnd),
      await streams("GET", "/fleet", ({ whole }) => !whole),
    ];
    await ok("POST", `${at}/start`);
    (await world.model.next()).think("Hm.").delta("Working");
    await run.event("agent.text.delta");
    following.push(await streams("GET", `${at}/attach?activity=true`, ({ event }) => event === "stage.activity"));
    const { steer_id } = await ok("POST", `${at}/steer`, {
      text: "never mind",
      images: [{ base64: (await png("red")).toString("base64") }],
    });
    await ok("GET", `${at}/images/${run.named("run.steer")[0].properties.images[0].id}`);
    await ok("GET", `${at}/steers/${steer_id}`);
    await ok("POST", `${at}/steers/${steer_id}/remember`, { scope: "user" });
    await ok("DELETE", `${at}/steers/${steer_id}`);
    world.model.respond = (request) =>
      request.rounds === 0 ? request.tool("glob", { pattern: "*" }).finish() : request.say("Done.");
    for (const action of ["interrupt", "pause", "unpause"]) await ok("POST", `${at}/${action}`);
    const { question_id } = (await run.event("interview.started")).properties;
    for (const path of ["/questions", `${at}/questions`]) await ok("GET", path);
    await ok("POST", `${at}/questions/${question_id}/answer`, { value: "yes" });
    await Promise.all(following.map(({ read }) => read));

    const [artifact] = (await ok("GET", `${at}/artifacts`)).data;
    for (const rest of `/state /billing /timeline /stages /stages/x@1/log /files /diff /changes /graph /graph/source /artifacts/${artifact.path} /events /stages/work@1/events /steers /steering /steps /steps/3/diff `.split(
      " ",
    ))
      await ok("GET", at + rest);
    for (const path of ["/health", "/runs", "/runs/resolve?selector=last"]) await ok("GET", path);
    assert.deepEqual(await ok("GET", "/openapi.json"), JSON.parse(JSON.stringify(openApiDocument())));
    await ok("POST", "/system/verify");
    await ok("POST", "/system/slack", { env: {} });
    await ok("POST", "/system/web", { bind: "0" });
    await world.ok(["web"]);
    const directory = world.project;
    for (const path of ["/projects", `/projects/choices?directory=${encodeURIComponent(directory)}`])
      await ok("GET", path);
    await ok("POST", "/projects/environment", { directory, from: directory });
    const attempts = { id: "01ARZ3NDEKTSV4RRFFQ69G5FAV", directory, goal: "Try", agents: [null, null] };
    const { run_ids } = await ok("POST", "/projects/runs", attempts);
    for (const id of run_ids) await (await world.handle(id)).succeeded();
    for (const path of ["attempts", "apply"]) await ok("GET", `/runs/${run_ids[0]}/${path}`);
    await ok("POST", `/runs/${run_ids[0]}/apply`, { pick: true });

    await ok("POST", `${at}/pull_request`, { env: { ...world.env, ANTHROPIC_API_KEY: "" }, force: true });
    await ok("GET", `${at}/pull_request`);
    await ok("POST", `${at}/update`, {});
    await ok("POST", `${at}/description`, { diff: "", subjects: [] });
    for (const action of ["review", "watch"]) await ok("POST", `${at}/pull_request/${action}`, { env: world.env });
    await ok("DELETE", `${at}/pull_request/watch`);
    await ok("POST", `${at}/pull_request/sync`, { env: world.env, keys: [] });

    const session = `/sessions/${(await ok("POST", `${at}/sessions`, { title: "Why" })).id}`;
    const hasSucceeded = ({ event }) => event === "run.session.turn.succeeded";
    await (await streams("POST", `${session}/turns`, hasSucceeded, { input: "Why?", env: world.env })).read;
    await (await streams("GET", `${session}/attach?since_seq=1`, hasSucceeded)).read;
    world.model.respond = () => {};
    const turn = await streams("POST", `${session}/turns`, ({ event }) => event === "run.session.turn.interrupted", {
      input: "And?",
      turn_id: "mine",
      env: world.env,
    });
    await ok("POST", `${session}/turns/mine/steer`, { text: "Quickly" });
    await ok("POST", `${session}/turns/mine/interrupt`);
    await turn.read;
    for (const path of [session, `${session}/events`, `${at}/sessions?order=created_desc`]) await ok("GET", path);

    const next = await ok("POST", `${at}/continue`, { text: "More", env: world.env });
    await ok("POST", `/runs/${next.run_id}/cancel`);
    const { undo_id } = await ok("POST", `${at}/undo`, { env: world.env });
    await ok("GET", `${at}/undos/${undo_id}`);
    await ok("POST", `/runs/${undo_id}/cancel`);
    for (const action of ["fork", "archive", "unarchive", "rewind"]) await ok("POST", `${at}/${action}`);
    await ok("DELETE", `${at}/copies`);
    const { format_version: _format, run_dir: _directory, ...spec } = run.journal()[0].properties;
    await ok("DELETE", `/runs/${(await ok("POST", "/runs", { spec, env: {} })).run_id}?force=true`);
    assert.deepEqual([...succeeded].sort(), Object.keys(ROUTES).sort());
  },
  needs("gh"),
);

scenario("HEAD of a listing or a stream is answered once, and ends", async (world) => {
  const run = await world.finish("start -> exit");
  const session = (await run.api("POST", "/sessions", {})).body;
  for (const path of ["runs", "fleet", "attach", `runs/${run.id}/attach`, `sessions/${session.id}/attach`]) {
    const response = await world.open("HEAD", `/api/v1/${path}`);
    assert.equal(response.statusCode, 200, path);
    await once(response.resume().socket, "close");
  }
  await world.ok(["server", "stop"]);
  assert.doesNotMatch(world.read(`${world.home}/server.log`), /Error/);
});
