import assert from "node:assert/strict";
import { once } from "node:events";
import { rmSync, statSync } from "node:fs";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { inBrowser } from "../support/browser.ts";
import { assertDocumented } from "../support/openapi.ts";
import { serve } from "../support/serve.ts";
import { ONE_AGENT, scenario, World, workflow } from "../support/world.ts";

async function ask(url, headers = {}, method = "GET") {
  const [response] = await once(request(url, { headers, method, agent: false }).end(), "response");
  const body = await text(response);
  const { statusCode: status, headers: got } = response;
  if (url.includes("/api/"))
    assertDocumented(method, new URL(url).pathname, status, got["content-type"], JSON.parse(body));
  return { status, headers: got, body };
}

scenario("TCP is off until asked for, and then needs the token, our Host and our Origin", async (world) => {
  await world.ok(["ps"]);
  assert.equal((await world.json(["server", "status"])).web_url, null);
  const { url, token } = await world.web();
  assert.match(url, /^http:\/\/127\.0\.0\.1:\d+$/);
  for (const name of ["token", "server.env"]) assert.equal(statSync(`${world.home}/${name}`).mode & 0o777, 0o600);
  const authorization = `Bearer ${token}`;
  for (const [headers, expected] of [
    [{}, 401],
    [{ authorization: "Bearer " }, 401],
    [{ authorization: `${authorization}0` }, 401],
    [{ authorization }, 200],
    [{ authorization, origin: url }, 200],
    [{ authorization, host: "localhost:9" }, 200],
    [{ authorization, host: "fabro.example" }, 403],
    [{ authorization, host: "127.0.0.1.example" }, 403],
    [{ authorization, origin: "http://127.0.0.1:9" }, 403],
    [{ authorization, origin: "null" }, 403],
    [{ authorization, "sec-fetch-site": "same-site", "sec-fetch-dest": "script" }, 403],
  ])
    for (const path of ["/api/v1/runs", "/health", "/"])
      assert.equal((await ask(url + path, headers)).status, expected, `${path} ${JSON.stringify(headers)}`);
  assert.match((await ask(url, { authorization })).headers["content-security-policy"], /default-src 'none'/);
  assert.equal((await ask(`${url}/assets/..%2Fmain.js`, { authorization })).status, 404);
});

scenario("a link signs in once, with a cookie and a key that last until the token is deleted", async (world) => {
  const run = await world.finish('x [script="true"]; start -> x -> exit');
  await world.web();
  const link = (await world.ok(["web", "last"])).trim();
  const { origin } = new URL(link);
  const first = await ask(link);
  const [page, key] = first.headers.location.split("#key=");
  assert.deepEqual([first.status, page], [303, `/runs/${run.id}`]);
  assert.match(first.headers["set-cookie"][0], /HttpOnly.*SameSite=Lax/);
  assert.equal((await ask(link)).status, 401);
  const [cookie] = first.headers["set-cookie"][0].split(";");
  const signedIn = { cookie, "x-fabro-browser-key": key };
  const [name, value] = cookie.split("=");
  for (const headers of [
    { cookie },
    { "x-fabro-browser-key": key },
    { ...signedIn, "x-fabro-browser-key": value },
    { ...signedIn, cookie: `${name}=cookie.${Date.now() + 60_000}.0` },
    { ...signedIn, authorization: "Bearer wrong" },
  ])
    for (const [path, method] of [["/api/v1/runs"], ["/health"], ["/api/v1/system/web", "POST"]])
      assert.equal((await ask(origin + path, headers, method)).status, 401, `${path} ${Object.keys(headers)}`);
  // The cookie opens the app's own files, and is never traded for a key.
  for (const path of [page, "/openapi.json"]) assert.equal((await ask(origin + path, { cookie })).status, 200);
  assert.equal((await ask(`${origin}/sign-in?code=used&next=//elsewhere.example`, { cookie })).headers.location, "/");
  assert.equal((await ask(`${origin}/sign-in`, { cookie })).status, 401);

  await world.ok(["server", "restart", "--max-concurrent-runs", "2"]);
  const streams = [];
  for (const headers of [signedIn, { authorization: `Bearer ${world.read(`${world.home}/token`).trim()}` }]) {
    const [response] = await once(request(`${origin}/api/v1/attach`, { headers, agent: false }).end(), "response");
    assert.equal(response.statusCode, 200);
    streams.push(assert.rejects(text(response), /aborted/));
  }
  rmSync(`${world.home}/token`);
  await Promise.all(streams);
  assert.equal((await ask(`${origin}/api/v1/runs`, signedIn)).status, 401);
  await world.ok(["server", "stop"]);
  assert.equal(world.exists(`${world.home}/server.env`), false);
  assert.equal((await world.json(["server", "start"])).web_url, null);
});

inBrowser(
  "two homes stay signed in together, and deleting one's token signs out its open page",
  async (world, page) => {
    const other = await World.create();
    world.cleanups.push(() => other.close());
    const second = await page.context().newPage();
    await second.goto((await other.web()).sign_in_url);
    await page.reload();
    for (const tab of [page, second]) await tab.getByText("No runs here yet").waitFor();
    assert.equal(new URL(second.url()).hash, "");

    rmSync(`${other.home}/token`);
    await second.getByRole("link", { name: "Sign in" }).click();
    await second.getByLabel("Or paste").fill(other.read(`${other.home}/token`));
    await second.keyboard.press("Enter");
    await second.getByText("No runs here yet").waitFor();
  },
);

scenario("an address that cannot be used is named, and costs no run", async (world) => {
  const taken = new URL(await serve(world, (_request, response) => response.end())).port;
  for (const [bind, cause] of [
    [taken, /Cannot listen on 127.0.0.1:\d+.*--bind/],
    ["no such:thing", /is not a valid address/],
    ["70000", /is not a valid address/],
  ]) {
    const { code, stderr } = await world.cli(["web", "--bind", bind]);
    assert.equal(code, 1);
    assert.match(stderr, cause);
  }
  assert.match((await world.json(["server", "restart", "--bind", "localhost:0"])).web_url, /^http:\/\/localhost:[1-9]/);
  assert.match((await world.cli(["web", "--bind", taken])).stderr, /already listens.*server restart --bind/);
  const { web_url } = await world.json(["server", "status"]);
  assert.equal((await world.cli(["server", "restart", "--bind", taken])).code, 1);
  assert.equal((await world.json(["server", "restart"])).web_url, web_url);
});

scenario("--server with FABRO_TOKEN runs, steers and follows, across a restart, and starts nothing", async (world) => {
  const { url, token } = await world.web();
  const env = { FABRO_HOME: `${world.root}/other`, FABRO_TOKEN: token };
  const attached = world.spawn(["--server", url, "run", world.write("flow.fabro", ONE_AGENT)], { env });
  await world.model.next();
  await attached.shows(/FABRO_SERVER=\S+ .* steer /);
  await world.ok(["server", "restart"]);
  const request = await world.model.next();
  await world.ok(["steer", "last", "from afar", "--server", url], { env });
  world.model.respond = (later) => later.say(later.steers.join());
  request.shell("true");
  assert.deepEqual(await attached.done.then(({ code, stdout }) => [code, stdout]), [0, "from afar\n"]);
  assert.match(
    await world.ok(["events", "last"], { env: { ...env, FABRO_SERVER: `${world.home}/fabro.sock` } }),
    /"auth_method":"token"/,
  );

  for (const [args, cause, more] of [
    [["ps"], /That token is wrong/, { FABRO_TOKEN: "wrong" }],
    [["ps"], /A token is needed.*FABRO_TOKEN/, { FABRO_TOKEN: "" }],
    [["ps"], /No supervisor answers at/, { FABRO_SERVER: `${world.root}/nothing.sock` }],
    [["ps"], /takes an http URL/, { FABRO_SERVER: "localhost:1" }],
    [["ps", "--server", ""], /It is blank/],
    [["server", "stop"], /own supervisor/],
    [["system", "prune", "--orphans", "--yes"], /own supervisor/],
  ])
    assert.match((await world.cli(args, { env: { ...env, FABRO_SERVER: url, ...more } })).stderr, cause);
  assert.equal(world.exists(env.FABRO_HOME), false);
});

scenario("a notification links to the run's page", async (world) => {
  let deliver = null;
  const delivered = new Promise((resolve) => (deliver = resolve));
  const hook = await serve(world, async (request, response) => {
    deliver(JSON.parse(await text(request)));
    response.end();
  });
  world.settings(`[run.notifications.mine]\nprovider = "webhook"\nurl = "${hook}"`);
  const { url } = await world.web();
  const run = await world.start(workflow('gate [shape=hexagon]; start -> gate; gate -> exit [label="Yes"]'));
  const message = await delivered;
  assert.deepEqual([message.url, message.text.split("\n").at(-1)], Array(2).fill(`${url}/runs/${run.id}`));
});
