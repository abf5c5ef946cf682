import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { eventually } from "../support/processes.ts";
import { scenario, workflow } from "../support/world.ts";

const GATED =
  workflow(`goal="Release 2"; plan [shape=tab, prompt=P]; gate [shape=hexagon, label="Ship <!channel>?", to="@ops"]
  start -> plan -> gate; gate -> exit [label="[Y] Yes"]`);

async function startEndpoint(world) {
  const endpoint = { status: 200, received: [] };
  const server = createServer(async (request, response) => {
    endpoint.received.push({
      path: request.url,
      authorization: request.headers.authorization,
      status: endpoint.status,
      body: await json(request),
    });
    response.writeHead(endpoint.received.at(-1).status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.cleanups.push(() => server.close().closeAllConnections());
  return Object.assign(endpoint, { url: `http://127.0.0.1:${server.address().port}` });
}

async function startWith(world, toml, options) {
  world.model.respond = (request) => request.say("The plan.");
  world.write("workflow.fabro", GATED);
  return world.startFile(world.write("workflow.toml", toml), [], options);
}

scenario(
  "a question, a dropped steer and the end reach a webhook, Slack and a command, and the URL stays secret",
  async (world) => {
    const { url, received } = await startEndpoint(world);
    const run = await startWith(
      world,
      `[run.notifications.hook]\nprovider = "webhook"\nurl = "${url}/{{ env.HOOK }}"
[run.notifications.chat]\nprovider = "slack"\nurl = "${url}/slack"\nevents = ["interview.started"]
[run.notifications.script]\nprovider = "command"\ncommand = "cat > told; echo $WORD >> told"\nevents = ["run.completed"]
[run.notifications.off]\nprovider = "webhook"\nurl = "${url}/off"\nenabled = false`,
      { env: { HOOK: "hush-hush", WORD: "spoken" } },
    );
    await eventually(() => received.length === 2);
    const [hook, slack] = ["/hush-hush", "/slack"].map(
      (path) => received.find((request) => request.path === path).body,
    );
    assert.match(
      hook.text,
      new RegExp(`^Release 2.*for @ops: Ship <!channel>\\?\nThe plan\\.\n\\[Y\\] Yes\nfabro answer ${run.id} KEY`, "s"),
    );
    assert.match(slack.text, /Ship &lt;!channel&gt;\?/);
    await run.steer("too late", { stage: "plan" });
    await run.answer("y");
    await run.succeeded();
    await eventually(
      () => received.length === 4 && world.exists("told") && /"run.completed".*\nspoken\n/.test(world.read("told")),
    );
    assert.deepEqual(
      received
        .slice(2)
        .map(({ body }) => body.event)
        .sort(),
      ["agent.steer.dropped", "run.completed"],
    );
    assert.doesNotMatch(world.read(run.journalPath) + (await world.ok(["inspect", "last"])), /hush|\/slack/);
  },
);

scenario(
  "a failing endpoint is a notice; its message is retried under one id, also after a restart, until confirmed",
  async (world) => {
    const endpoint = await startEndpoint(world);
    endpoint.status = 500;
    const run = await startWith(world, `[run.notifications.hook]\nprovider = "webhook"\nurl = "${endpoint.url}/x"`);
    const record = () => world.read(join(world.home, "runs", run.id, "notifications.jsonl"));
    await run.event("run.notice", ({ properties }) => /"hook" was not delivered.*HTTP 500/.test(properties.message));
    endpoint.status = 200;
    await eventually(() => /"sent"/.test(record()));
    endpoint.status = 500;
    await run.answer("y");
    await run.succeeded();
    await eventually(() => /run.completed.*"failed"/.test(record()));
    await world.kill(await world.supervisorPid());
    endpoint.status = 200;
    await world.ok(["ps"]);
    await eventually(() => !world.exists(join(world.home, "outbox", run.id)));

    const confirmed = endpoint.received.filter(({ status }) => status === 200).map(({ body }) => body.event);
    assert.deepEqual(
      [confirmed, new Set(endpoint.received.map(({ body }) => body.id)).size],
      [["interview.started", "run.completed"], 2],
    );
  },
);

scenario("with nothing configured, only a run that nobody watches goes to the desktop", async (world) => {
  for (const name of ["notify-send", "osascript"])
    world.write(`../bin/${name}`, '#!/bin/sh\necho "$@" >> $HOME/desktop');
  await world.sh("chmod +x ../bin/*");
  const env = { PATH: `${world.root}/bin:${world.env.PATH}`, FABRO_DESKTOP_NOTIFICATIONS: "" };
  world.model.respond = (request) => request.say("The plan.");
  await world.ok(["run", world.write("f.fabro", GATED), "--goal", "Watched"], { env, input: "y\n" });
  await world.ok(["run", "f.fabro", "-d"], { env });
  await eventually(() => world.exists("../desktop") && /fabro answer/.test(world.read("../desktop")));
  assert.match(world.read("../desktop"), /Release 2/);
  assert.doesNotMatch(world.read("../desktop"), /Watched/);
});

scenario(
  "a webhook's URL is withheld from commands and redacted, may hold a password, and a misspelt event is named",
  async (world) => {
    const { url, received } = await startEndpoint(world);
    const HOOK = `${url.replace("//", "//me:pw@")}/hush-hush`;
    world.write("workflow.fabro", workflow('a [script="echo [$HOOK]; cat copy"]; start -> a -> exit'));
    world.write("copy", HOOK);
    world.write(
      "workflow.toml",
      '[run.notifications.a]\nprovider = "webhook"\nurl = "{{ env.HOOK }}"\nevents = ["run.complete", "..."]',
    );
    const { stderr } = await world.cli(["run", "workflow.toml"], { env: { HOOK } });
    assert.match(stderr, /no event "run.complete".*Did you mean run.completed.*\[\]\n.*REDACTED/s);
    assert.doesNotMatch(await world.ok(["events", "last"]), /hush-hush/);
    await eventually(() => received.length === 1);
    assert.equal(received[0].authorization, `Basic ${btoa("me:pw")}`);
  },
);

scenario("a command that is tried again after a restart has the run's variables, and never its keys", async (world) => {
  const command = "echo $TOPIC/$ANTHROPIC_API_KEY >> told; test -e $HOME/up";
  const toml = `[run.notifications.a]\nprovider = "command"\ncommand = "${command}"\nevents = ["run.completed"]`;
  const run = await startWith(world, toml, { env: { TOPIC: "news" } });
  await run.event("run.blocked");
  await run.answer("y");
  await eventually(() => world.exists("told"));
  await world.ok(["server", "stop"]);
  world.release("up");
  await world.ok(["ps"]);
  await eventually(() => !world.exists(join(world.home, "outbox", run.id)));
  assert.match(world.read("told"), /^(news\/\n){2,}$/);
});

scenario("the desktop hears of a question when its last watcher leaves", async (world) => {
  for (const name of ["notify-send", "osascript"]) world.write(`../bin/${name}`, '#!/bin/sh\necho "$@" > $HOME/shown');
  await world.sh("chmod +x ../bin/*");
  world.model.respond = (request) => request.say("The plan.");
  const env = { PATH: `${world.root}/bin:${world.env.PATH}`, FABRO_DESKTOP_NOTIFICATIONS: "1" };
  assert.equal((await world.cli(["run", world.write("flow.fabro", GATED)], { env })).code, 3);
  await eventually(() => world.exists("../shown") && /Ship/.test(world.read("../shown")));
});
