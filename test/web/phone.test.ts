import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { request } from "node:http";
import { createServer } from "node:https";
import { join } from "node:path";
import jsQR from "jsqr";
import { button, inBrowser, partsOf, shows } from "../support/browser.ts";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

const ASKS = workflow('gate [shape=hexagon, label="Ship it?"]; start -> gate; gate -> exit [label="Yes"]');

/** Reads the code as a camera would see it in a terminal, where a block is white. */
function scan(text) {
  const lines = text.split("\n").filter((line) => /^[█▀▄ ]{20,}$/.test(line));
  const modules = lines.flatMap((line) => ["█▀", "█▄"].map((white) => [...line].map((cell) => white.includes(cell))));
  const [scale, width] = [4, 4 * modules[0].length];
  const pixels = new Uint8ClampedArray(4 * width * scale * modules.length).map((_, at) => {
    const [x, y] = [(at >> 2) % width, Math.floor((at >> 2) / width)];
    return at % 4 === 3 || modules[Math.floor(y / scale)][Math.floor(x / scale)] ? 255 : 0;
  });
  return jsQR(pixels, width, scale * modules.length, { inversionAttempts: "dontInvert" }).data;
}

/** An HTTPS proxy on loopback. Like tailscale serve it passes the Host header on; like nginx it can replace it. */
async function startProxy(world, target, { keepsHost }) {
  const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(world.root, name));
  const args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=phone.localhost".split(" ");
  execFileSync("openssl", [...args, "-keyout", key, "-out", cert], { stdio: "ignore" });
  const server = createServer({ key: world.read(key), cert: world.read(cert) }, (incoming, response) => {
    const host = keepsHost ? incoming.headers.host : new URL(target).host;
    const headers = { ...incoming.headers, host, "x-forwarded-proto": "https" };
    const forwarded = request(target + incoming.url, { method: incoming.method, headers, agent: false }, (answer) => {
      response.writeHead(answer.statusCode, answer.headers).flushHeaders();
      answer.on("error", () => response.destroy()).pipe(response);
    });
    forwarded.on("error", () =>
      response.headersSent ? response.destroy() : response.writeHead(502).end("Bad Gateway"),
    );
    response.on("close", () => forwarded.destroy());
    incoming.pipe(forwarded);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.cleanups.push(() => server.close().closeAllConnections());
  return `https://phone.localhost:${server.address().port}`;
}

for (const keepsHost of [true, false]) {
  inBrowser(
    `a phone signs in by the QR code and steers, behind a proxy that ${keepsHost ? "keeps" : "replaces"} the host`,
    async (world, page) => {
      const proxy = await startProxy(world, new URL(page.url()).origin, { keepsHost });
      page.otherOrigin = proxy;
      world.settings(`[server.web]\nurl = "${proxy}/"\n`);
      const run = await world.start(ONE_AGENT);
      const { stdout, stderr } = await world.cli(["web", "last", "--phone"]);
      assert.equal(scan(stderr), stdout.trim());
      await page.goto(stdout.trim());
      await page.waitForURL(`${proxy}/runs/${run.id}`);
      const [cookie] = await page.context().cookies(proxy);
      assert.equal(cookie.secure, true);
      await partsOf(page).box.fill("from the train");
      await button(page, "Send").tap();
      await shows(partsOf(page).receipts, /queued|buffered|delivered/);
      assert.equal((await run.summary()).web_url, `${proxy}/runs/${run.id}`);

      await world.kill(await world.supervisorPid());
      await shows(page.getByRole("status"), "Reconnecting");
      await world.ok(["steer", run.id, "from the desk"]);
      await shows(partsOf(page).receipts, "from the desk");
    },
    { ignoreHTTPSErrors: true, viewport: { width: 390, height: 800 }, hasTouch: true, isMobile: true },
  );
}

scenario("--phone never offers plain HTTP, and the public address lets no other site in", async (world) => {
  for (const [url, advice] of [
    [undefined, /tailscale serve/],
    ["http://localhost:3000", /tailscale serve/],
    ["http://laptop.example.test", /must be an https address/],
    ["https://laptop.example.test/fabro", /with no path/],
  ]) {
    if (url) world.settings(`[server.web]\nurl = "${url}"\n`);
    const { code, stdout, stderr } = await world.cli(["web", "--phone", "--bind", "0"]);
    assert.deepEqual([code, stdout], [2, ""]);
    assert.match(stderr, advice);
  }
  assert.match((await world.cli(["web", "--bind", "0"])).stderr, /^warning: server\.web\.url.*This link signs in/s);
  world.settings("");
  const { port } = new URL((await world.web()).url);
  assert.match((await world.cli(["web", "--phone"])).stderr, new RegExp(`serve --bg ${port}`));
  world.settings('[server.web]\nurl = "https://laptop.example.test"\n');
  const { url, token } = await world.web();
  assert.match(url, /^http:\/\/127\.0\.0\.1:/);
  const statusFor = async (headers) => {
    const asking = request(`${url}/health`, {
      headers: { authorization: `Bearer ${token}`, ...headers },
      agent: false,
    });
    return (await once(asking.end(), "response"))[0].resume().statusCode;
  };
  const host = "laptop.example.test";
  assert.equal(await statusFor({ host, origin: `https://${host}` }), 200);
  assert.equal(await statusFor({ host, origin: `http://${host}` }), 403);
  assert.equal(await statusFor({ host, origin: `https://${host}:8443` }), 403);
  assert.equal(await statusFor({ host: "other.example.test" }), 403);
  world.settings("");
  await world.ok(["web"]);
  assert.equal(await statusFor({ host }), 403);
});

inBrowser(
  "every tab's title and one notification say that a run needs the user, also while the tabs are hidden",
  async (world, page) => {
    const other = await page.context().newPage();
    await other.goto("/new");
    await shows(other, "New run");
    for (const tab of [page, other])
      await tab.evaluate(
        `Object.defineProperty(document, "hidden", { value: true }); document.dispatchEvent(new Event("visibilitychange"))`,
      );
    const shownCount = async (count) => {
      const read = `navigator.serviceWorker.getRegistrations().then(async ([worker]) => (await worker?.getNotifications() ?? []).map(({ title, body }) => [title, body]))`;
      for (;;) {
        const shown = await page.evaluate(read);
        if (shown.length === count) return shown;
      }
    };
    const run = await world.start(ASKS, ["--name", "release"]);
    await page.waitForFunction(() => document.title === "(1) Runs · fabro");
    await other.waitForFunction(() => document.title === "(1) New run · fabro");
    assert.deepEqual(await shownCount(1), [["release needs you", "Ship it?"]]);

    await other.close();
    await run.answer("yes");
    await page.waitForFunction(() => document.title === "Runs · fabro");
    await shownCount(0);
  },
  { permissions: ["notifications"] },
);
