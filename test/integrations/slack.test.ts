// Slack's real client libraries, against the stand-in.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { deferred } from "@fabro/system";
import sharp from "sharp";
import { eventually } from "../support/processes.ts";
import { BOT, OWNER, reacted, SLACK_SETTINGS, STRANGER, startSlack } from "../support/slack.ts";
import { startAgent } from "../support/undo.ts";
import { heldUntil, ONE_AGENT, ROOT, scenario, workflow } from "../support/world.ts";

const SLOW = { timeout: 120_000 };
const GATE = workflow(`gate [shape=hexagon, label="Ship it?", to="@owner"]; work [prompt="Work"]; start -> gate
  gate -> work [label="[S] Ship"]; gate -> exit [label="[H] Hold"]; work -> exit`);
const steersOf = (run) => run.named("run.steer").map(({ properties }) => properties.text);
const hasButtons = ({ blocks }) => blocks.some(({ type }) => type === "actions");

scenario(
  "each allowed reply reaches its own run exactly once, across a crash, and nothing else does",
  async (world) => {
    const slack = await startSlack(world);
    const source =
      workflow(`hold [script="${heldUntil("go")}", repeatable=true]; work [prompt="Work"]; gate [shape=hexagon]
    start -> hold -> work -> gate; gate -> exit [label="Yes"]`);
    const runs = [await world.start(source), await world.start(source)];
    const [a, b] = await Promise.all(runs.map(({ id }) => slack.threadOf(id)));
    const replies = [a.reply("a1"), b.reply("b1"), a.reply("a2")];
    a.reply("from a stranger", { user: STRANGER });
    a.reply("from a bot", { bot_id: "B02" });
    slack.deliver({ ts: "9.1", user: OWNER, text: "outside any thread" });
    slack.deliver({ ...replies[0], subtype: "message_changed", ts: "9.2", text: "edited" });
    for (const reply of replies) await reacted(reply, "eyes");

    replies.push(b.reply("b2"), a.reply("a3", { subtype: "thread_broadcast" }));
    await world.kill(await world.supervisorPid());
    await eventually(() => slack.connections() === 0);
    replies.push(b.reply("b3"), a.reply("a4"), b.reply("b4"), a.reply("a5"), a.reply("a6"));
    b.reply("from a stranger meanwhile", { user: STRANGER });
    const limits = [{ status: 429 }];
    slack.hooks["conversations.replies"] = () => limits.shift();
    await world.ok(["ps"]);
    await eventually(() => slack.connections() === 1);
    replies.push(a.reply("a7"));
    for (const reply of replies) slack.deliver(reply);
    for (const reply of replies) await reacted(reply, "eyes");

    const told = [];
    world.model.respond = (request) => told.push(request.steers.join(" ")) && request.say("Done.");
    world.release("go");
    for (const reply of replies) await reacted(reply, "white_check_mark");
    const [ofA, ofB] = [await a.post(/"Yes"/), await b.post(/"Yes"/)];
    slack.tap(ofB, "Yes", STRANGER);
    slack.tap(ofA, "Yes");
    await a.post(/The run succeeded/);
    await eventually(() => slack.ephemeral.length === 3);
    assert.ok(slack.ephemeral.every(({ user, text }) => user === STRANGER && /not sent/.test(text)));
    assert.deepEqual(told.sort(), ["a1 a2 a3 a4 a5 a6 a7", "b1 b2 b3 b4"]);
    assert.deepEqual(
      runs.map((run) => steersOf(run).join(" ")),
      told,
    );
    assert.deepEqual(
      runs.map((run) => run.named("interview.completed").length),
      [1, 0],
    );
    const { identity, auth_method } = runs[0].named("run.steer")[0].actor;
    assert.deepEqual([identity, auth_method], [{ issuer: "slack", subject: OWNER }, "slack"]);
    assert.equal(slack.messages.filter(({ thread_ts }) => !thread_ts).length, 2);
    await eventually(() => /succeeded/.test(a.root.text));
  },
  SLOW,
);

scenario(
  "prefixes make an interrupt, a follow-up or an undo, an image comes along, and a drop is told",
  async (world) => {
    const slack = await startSlack(world);
    const agent = await startAgent(world);
    const thread = await slack.threadOf(agent.run.id);
    await agent.shell("echo bad > bad.txt");
    await agent.snapshotted();
    thread.reply("Undo: not <http://bad.sh|bad.sh> &amp; &lt;that&gt;");
    assert.equal((await agent.next()).steers.at(-1), "not bad.sh & <that>");
    await thread.post(/Undid step 1.*bad\.txt/);

    slack.files.set(
      "/files/a.png",
      await sharp({ create: { width: 9, height: 9, channels: 3, background: "red" } })
        .png()
        .toBuffer(),
    );
    const file = { name: "a.png", mimetype: "image/png", url_private: `${slack.url}/files/a.png` };
    thread.reply(`<@${BOT}> stop: look`, { subtype: "file_share", files: [file] });
    assert.equal((await agent.next()).images.length, 1);
    thread.reply("see", { subtype: "file_share", files: [{ ...file, url_private: `${world.model.url}/a.png` }] });
    await thread.post(/Not sent\. a\.png is not stored in Slack/);
    thread.reply("see", { subtype: "file_share", files: [{ name: "a.pdf", mimetype: "application/pdf" }] });
    await thread.post(/Not sent\. a\.pdf is not an image/);
    thread.reply("x".repeat(9000));
    await thread.post(/Not sent\..*the limit is 8192/);
    thread.reply("stop:");
    await thread.post(/held until you reply/);

    const later = thread.reply("later: add tests");
    await reacted(later, "eyes");
    assert.deepEqual(
      agent.run
        .named("run.steer")
        .map(({ properties }) => properties.kind)
        .slice(1),
      ["interrupt", "follow_up"],
    );
    await world.ok(["cancel", agent.run.id]);
    await reacted(later, "x");
    await thread.post(/Dropped, because the run ended.*add tests/);
  },
  SLOW,
);

scenario(
  "only a button or `answer:` answers, and only a question that was posted before it",
  async (world) => {
    const slack = await startSlack(world);
    const held = deferred();
    slack.hooks["chat.postMessage"] = ({ text }) => (/Ship it/.test(text) ? held.promise : undefined);
    const run = await world.start(GATE);
    const thread = await slack.threadOf(run.id);
    await run.event("interview.started");
    thread.reply("answer: S");
    held.resolve();
    const question = await thread.post(/Ship it/);
    assert.match(question.text, new RegExp(`^<@${OWNER}> Ship it`));
    await thread.post(/No question was open when you wrote that/);
    thread.reply("S");
    await thread.post(/a steer is never taken as one/);
    thread.reply("answer: maybe");
    await thread.post(/matches no option/);
    const stale = structuredClone(question);
    await world.ok(["answer", run.id, "S"]);
    await eventually(() => !hasButtons(question));
    assert.match(slack.shown(question), /Answered by \w+: Ship/);
    slack.tap(stale, "Hold");
    await eventually(() => slack.ephemeral.some(({ text }) => /That question is closed/.test(text)));

    (await world.model.next()).tool("ask_user", { question: "Which one?" }).finish();
    const own = await thread.post(/Which one/);
    await reacted(thread.reply("answer: the second"), "white_check_mark");
    const request = await world.model.next();
    assert.deepEqual([/the second/.test(request.toolResults[0].content), steersOf(run)], [true, []]);
    await eventually(() => /Answered by owner in Slack: the second/.test(slack.shown(own)));
  },
  SLOW,
);

scenario(
  "run and model text mentions nobody, and a command that is too long to show has no button to allow it",
  async (world) => {
    const slack = await startSlack(world);
    const ping = `<!channel> <@${STRANGER}> @here \`\`\` <http://x|y> &`;
    const run = await world.start(ONE_AGENT, ["--goal", ping, "--permissions", "read-only"]);
    const thread = await slack.threadOf(run.id);
    const options = [ping.repeat(3), "plain"];
    (await world.model.next()).tool("ask_user", { question: ping.repeat(60), options }).finish();
    slack.tap(await thread.post(/"plain"/), "plain");
    (await world.model.next()).shell(`echo '${ping.repeat(80)}'; rm last`);
    slack.tap(await thread.post(/rm last.*"Once"/), "Deny");
    (await world.model.next()).shell(`echo '${ping.repeat(160)}'; rm longer`);
    const cut = await thread.post(/rm longer/);
    assert.deepEqual(
      cut.blocks.find(({ type }) => type === "actions").elements.map(({ value }) => value),
      ["D"],
    );
    thread.reply("answer: once");
    await thread.post(/Not sent\. That command is too long/);
    for (const message of slack.messages.filter(({ bot_id }) => bot_id === "B01")) {
      assert.doesNotMatch(slack.shown(message), /<|@here|"verbatim":false/);
      assert.deepEqual(message.flags, {
        parse: "none",
        link_names: "false",
        unfurl_links: "false",
        unfurl_media: "false",
      });
    }
  },
  SLOW,
);

scenario(
  "a reply to an ended run gets the command, or a button if the supervisor holds keys for that repository",
  async (world) => {
    const slack = await startSlack(world);
    const agent = await startAgent(world);
    const thread = await slack.threadOf(agent.run.id);
    await agent.finish();
    await world.ok(["web", "--bind", "0", "--no-open"], { cwd: world.root });
    thread.reply("it's not done");
    await thread.post(/fabro continue \w+ -- 'it/);
    thread.reply("undo:");
    await thread.post(/fabro undo \w+/);

    await world.ok(["web", "--no-open"]);
    thread.reply("add tests");
    const offer = await thread.post(/"Continue"/);
    for (const user of [STRANGER, OWNER, OWNER]) slack.tap(offer, "Continue", user);
    assert.deepEqual((await agent.next()).steers, ["add tests"]);
    await thread.post(/Continued as run/);
    const [next, ...others] = await world.json(["ps"]);
    await reacted((await slack.threadOf(next.run_id)).reply("and docs"), "eyes");
    assert.deepEqual([others, slack.ephemeral.map(({ user }) => user)], [[], [STRANGER]]);
    thread.reply("in the old thread");
    await thread.post(/has taken over from this one/);
  },
  SLOW,
);

scenario(
  "Slack being refused, limited, slow or cut off delays no run, and repeats no message",
  async (world) => {
    const slack = await startSlack(world);
    slack.hooks.all = () => ({ error: "invalid_auth" });
    const first = await world.finish('a [script="true"]; start -> a -> exit');
    const pid = await world.supervisorPid();
    await eventually(async () => /✗ Slack connection: down: invalid_auth/.test((await world.cli(["doctor"])).stdout));
    const faults = [{ status: 429 }, { status: 503 }, {}, { isLost: true }, {}, { isLost: true }];
    slack.hooks = { "chat.postMessage": () => faults.shift() };
    const thread = await slack.threadOf(first.id);
    await thread.post(/The run succeeded/);
    await eventually(
      () => JSON.parse(world.read(`${world.home}/server.slack/threads/${first.id}`)).outbox.length === 0,
    );

    const agent = await startAgent(world);
    const second = await slack.threadOf(agent.run.id);
    slack.hooks = { "chat.update": () => new Promise(() => {}), "reactions.add": () => new Promise(() => {}) };
    slack.refresh();
    second.reply("stop: one");
    await agent.next();
    await world.kill(JSON.parse(world.read(`${world.home}/server.slack/status.json`)).pid);
    second.reply("stop: two");
    assert.deepEqual((await agent.next()).steers, ["one", "two"]);
    await agent.finish();
    assert.deepEqual([slack.messages.filter(({ thread_ts }) => !thread_ts).length, thread.posts().length], [2, 1]);
    assert.equal(await world.supervisorPid(), pid);
  },
  SLOW,
);

scenario(
  "only the user's settings turn it on, and with nobody listed nobody steers",
  async (world) => {
    const slack = await startSlack(world);
    world.settings("");
    world.write(".fabro/project.toml", SLACK_SETTINGS);
    const { stderr } = await world.cli(["run", world.write("a.fabro", workflow("start -> exit"))]);
    assert.match(stderr, /Only your own settings may define an integration/);
    assert.deepEqual([slack.calls, world.exists(join(world.home, "server.slack"))], [[], false]);

    world.settings(
      '[server.integrations.slack]\nenabled = true\n[run.notifications.team]\nprovider = "slack"\nslack.channel = "#agents"',
    );
    const agent = await startAgent(world);
    const thread = await slack.threadOf(agent.run.id);
    thread.reply("too early");
    await eventually(() => slack.ephemeral.length === 1);
    world.settings(SLACK_SETTINGS);
    await reacted(thread.reply("now"), "eyes");
    assert.deepEqual(steersOf(agent.run), ["now"]);
    await eventually(() => slack.unacknowledged.size === 0);
  },
  SLOW,
);

scenario(
  "slack init prints the manifest, and keeps only tokens that work",
  async (world) => {
    const slack = await startSlack(world);
    const none = { FABRO_SLACK_BOT_TOKEN: "", FABRO_SLACK_APP_TOKEN: "" };
    assert.equal(JSON.parse(await world.ok(["slack", "init"], { env: none })).settings.socket_mode_enabled, true);
    const wrong = await world.cli(["slack", "init"], { env: { FABRO_SLACK_APP_TOKEN: "xapp-wrong" } });
    assert.deepEqual([wrong.code, /did not accept FABRO_SLACK_APP_TOKEN: invalid_auth/.test(wrong.stderr)], [1, true]);
    const flow = world.write("a.fabro", workflow("start -> exit"));
    const early = await world.cli(["run", flow, "-d"], { env: none });
    assert.match(early.stderr, /no Slack tokens/);

    assert.match((await world.cli(["slack", "init"])).stderr, /✓ Slack tokens: they work, as @fabro in Example/);
    await slack.threadOf(early.stdout.trim());
    world.settings(SLACK_SETTINGS.replace("#agents", "#agnets"));
    const stale = (await world.ok(["run", flow, "-d"], { env: { FABRO_SLACK_BOT_TOKEN: "xoxb-stale-token" } })).trim();
    await eventually(async () => /#agnets failed: channel_not_found/.test((await world.cli(["doctor"])).stdout));
    world.settings(SLACK_SETTINGS);
    await slack.threadOf(stale);
    await world.ok(["server", "restart"], { env: none });
    await eventually(async () => /✓ Slack connection: open/.test((await world.cli(["doctor"], { env: none })).stdout));
    world.settings(SLACK_SETTINGS.replace(OWNER, "@owner"));
    assert.match((await world.cli(["slack", "init"])).stderr, /member id/);
  },
  SLOW,
);

scenario("with neither in use, the supervisor loads no library of Slack or MCP", async (world) => {
  const log = join(world.root, "loaded");
  const hooks = `import { appendFileSync } from "node:fs"; export const load = (url, context, next) => (appendFileSync(${JSON.stringify(log)}, url + "\\n"), next(url, context));`;
  const register = world.write(
    join(world.root, "register.mjs"),
    `import { register } from "node:module"; if (process.argv[2] === "supervisor") register(${JSON.stringify(`data:text/javascript,${encodeURIComponent(hooks)}`)});`,
  );
  await world.finish('a [script="true"]; start -> a -> exit', [], { env: { NODE_OPTIONS: `--import=${register}` } });
  const loaded = world
    .read(log)
    .split("\n")
    .filter((url) => url.startsWith("file:"))
    .map((url) => readFileSync(new URL(url), "utf8"))
    .join();
  assert.match(loaded, /is listening on/);
  const marks = ["SocketModeClient", "WebAPIPlatformError", "notifications/initialized"];
  assert.deepEqual(
    marks.filter((mark) => loaded.includes(mark)),
    [],
  );
  const built = readdirSync(join(ROOT, "dist"))
    .filter((name) => name.endsWith(".js"))
    .map((name) => readFileSync(join(ROOT, "dist", name), "utf8"))
    .join();
  assert.ok(marks.every((mark) => built.includes(mark)));
});
