import assert from "node:assert/strict";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import sharp from "sharp";
import { phonePhoto, pixelAt, png } from "../support/images.ts";
import { eventually } from "../support/processes.ts";
import { MCP_SERVER, ONE_AGENT, onEveryFormat, scenario, workflow } from "../support/world.ts";

const [RED, GREEN, BLUE] = await Promise.all(["red", "green", "blue"].map((color) => png(color)));
const bytesIn = ({ images }) => images.map(({ bytes }) => bytes);
const imagesOf = (world, run) => join(world.home, "runs", run.id, "images");
const execute = async (world, args, options) => world.handle((await world.ok(["exec", "-d", ...args], options)).trim());

onEveryFormat("the images of a task, a steer and a tool each arrive once, across a killed worker", async (world) => {
  const model = world.env.DEEPSEEK_API_KEY ? ["--model", "deepseek-flash"] : [];
  world.write("shot.png", GREEN);
  const run = await execute(world, [...model, "--image", world.write("mockup.png", RED), "build this page"]);
  const first = await world.model.next();
  assert.deepEqual(bytesIn(first), [RED]);
  assert.match(first.prompt, /build this page\n\nAttached images, in order: mockup\.png \(64×48\)/);
  first.tool("read_file", { file_path: "shot.png" }).tool("glob", { pattern: "*" }).finish();
  assert.equal((await world.model.next()).toolResults[0].content, "Image: shot.png (64×48)");

  const receipt = await world.ok(["steer", "last", "--image", world.write("broken.png", BLUE), "the button overlaps"]);
  assert.match(receipt, /with broken\.png \(64×48\)/);
  rmSync(join(world.project, "broken.png"));
  await world.kill((await run.summary()).worker_pid);
  const request = await world.model.next();
  assert.deepEqual(request.steers, ["the button overlaps\n\nAttached images, in order: broken.png (64×48)"]);
  assert.deepEqual(bytesIn(request), [RED, GREEN, BLUE]);
  request.say("Done.");
  await run.succeeded();
  assert.ok(!readFileSync(run.journalPath, "utf8").includes(BLUE.toString("base64")));
});

scenario("a phone photo arrives small, upright and without its place, and costs by its pixels", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  await world.ok(["steer", "last", "--interrupt", "--image", world.write("IMG_1.JPG", await phonePhoto())]);
  const request = await world.model.next();
  const [photo] = bytesIn(request);
  const { width, height, exif, orientation } = await sharp(photo).metadata();
  assert.deepEqual([width, height, exif, orientation], [1500, 2000, undefined, undefined]);
  const [red, green, blue] = await pixelAt(photo, 750, 100);
  assert.ok(red < 10 && green < 10 && blue > 245, "the sky is at the top");
  assert.match(request.steers[0], /^Look at the attached image\./);
  request.say("Done.");
  await run.succeeded();
  const [before, after] = run.named("agent.llm.started").map(({ properties }) => properties.estimated_input);
  assert.equal(Math.round((after.total_tokens - before.total_tokens) / 1000), 4);
});

scenario("an interrupt lands while the supervisor is still shrinking another run's photo", async (world) => {
  const shown = world.handle((await world.ok(["create", world.write("flow.fabro", ONE_AGENT)])).trim());
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  const script = join(world.home, "server.build/dist/shrink-image.mjs");
  const hold = `cd ${world.root}; touch shrinking; until [ -e go ]; do sleep 0.02; done`;
  world.write(script, `${world.read(script)};`.replace("\n", `\nrequire("child_process").execSync("${hold}");`));
  const sending = (await shown).api("POST", "/steer", {
    images: [{ base64: (await phonePhoto()).toString("base64") }],
  });
  await eventually(() => world.exists(join(world.root, "shrinking")));
  await run.steer("now", { interrupt: true });
  assert.deepEqual((await world.model.next()).steers, ["now"]);
  world.release("go");
  assert.equal((await sending).status, 202);
});

scenario("a large request is read like a small one: its photo is shrunk, and each fault is named", async (world) => {
  const run = await world.start(ONE_AGENT);
  await world.model.next();
  const photo = { name: "IMG_1.JPG", base64: (await phonePhoto()).toString("base64") };
  const small = { name: "red.png", base64: RED.toString("base64") };
  const refusalOf = async (body) => {
    const { status, body: answer } = await run.api("POST", "/steer", body);
    assert.equal(status, 400);
    return answer.errors[0].detail;
  };
  assert.match(await refusalOf({ images: [small, { base64: "x".repeat(4e6) }] }), /^image 2 is not a PNG/);
  assert.match(await refusalOf({ images: [{ ...photo, base64: photo.base64.slice(0, 4e6) }] }), /^IMG_1.JPG cannot be/);
  assert.match(await refusalOf({ images: [photo, ...Array(8).fill(small)] }), /The limit is 8 images/);
  assert.match(await refusalOf({ images: [photo, null, { base64: 1 }] }), /^images/);
  assert.match(await refusalOf({ images: photo }), /^images/);
  assert.match(await refusalOf({ images: [{ ...photo, name: { toString: 1 } }] }), /^images/);
  assert.match(
    await refusalOf(`{"images": [${JSON.stringify(photo)}], "x": ${"[".repeat(9e3)}${"]".repeat(9e3)}, "text": 1}`),
    /^text/,
  );
  assert.match(await refusalOf(`{"text": "${"x".repeat(4e6)}`), /not JSON/);

  const text = "die Schaltfläche 😀";
  const { steer_id: id } = (await run.api("POST", "/steer", { interrupt: true, images: [photo, small], text })).body;
  const retry = await run.api("POST", "/steer", { id, images: [{ base64: "x".repeat(4e6) }] });
  assert.deepEqual([retry.status, retry.body.steer_id], [202, id]);
  const request = await world.model.next();
  assert.deepEqual(request.steers, [`${text}\n\nAttached images, in order: IMG_1.JPG (1500×2000), red.png (64×48)`]);
  assert.deepEqual(bytesIn(request)[1], RED);
});

scenario("a piped image reaches later stages, a continuation and a dump, and rm deletes it", async (world) => {
  world.commit({ a: "a\n" });
  const run = await world.start(workflow('a [prompt="A"]; b [prompt="B"]; start -> a -> b -> exit'));
  await world.model.next();
  await world.ok(["steer", "last", "--interrupt", "like this", "-"], { input: RED });
  (await world.model.next()).say("Done.");
  const later = await world.model.next();
  assert.deepEqual([bytesIn(later), /like this/.test(later.prompt)], [[RED], true]);
  later.say("Done.");
  await run.succeeded();

  const next = await world.handle((await world.ok(["continue", "last", "-d", "--image", "-"], { input: BLUE })).trim());
  const continued = await world.model.next();
  assert.deepEqual(bytesIn(continued), [RED, BLUE]);
  continued.say("Done.");
  await next.succeeded();
  await world.ok(["rm", "--force", run.id]);
  assert.equal(world.exists(imagesOf(world, run)), false);
  await world.ok(["dump", next.id, "-o", "../out"]);
  const out = join(world.root, "out", "images");
  assert.deepEqual(new Set(readdirSync(out).map((id) => readFileSync(join(out, id)))), new Set([RED, BLUE]));
});

scenario(
  "an image that is unusable, or that no model would see, is refused with the reason",
  async (world) => {
    const flow = workflow('a [prompt="A"]; b [prompt="B", model="deepseek"]; start -> a -> b -> exit');
    const run = await world.start(flow);
    const first = await world.model.next();
    world.write("a.png", RED);
    for (const [args, cause] of [
      [["steer", "last", "--image", "gone.png", "see"], /gone\.png: there is no such file/],
      [["steer", "last", "--image", "flow.fabro", "see"], /flow\.fabro is not a PNG, JPEG, GIF or WebP/],
      [["steer", "last", "--image", "/dev/zero", "see"], /over the limit of 32 MiB/],
      [["steer", "last", "--image", "a.png", "a.png", "see"], /a\.png would be sent as text/],
      [["steer", "last", ...Array(9).fill(["--image", "a.png"]).flat(), "see"], /9 images, and the limit is 8/],
      [["steer", "last", "--stage", "b", "--image", "a.png", "see"], /b uses deepseek-v4-pro, which cannot see/],
      [["exec", "--model", "deepseek", "--image", "a.png", "see"], /deepseek-v4-pro cannot see images/],
    ]) {
      const { code, stderr } = await world.cli(args);
      assert.deepEqual([code > 0, cause.test(stderr)], [true, true], stderr);
    }
    const cut = await run.api("POST", "/steer", { images: [{ base64: RED.subarray(0, 60).toString("base64") }] });
    assert.deepEqual([cut.code, /^image 1 cannot be read as PNG/.test(cut.detail)], ["invalid_request", true]);
    assert.deepEqual([await run.receipts(), world.exists(imagesOf(world, run))], [[], false]);
    assert.equal((await world.json(["ps", "-a"])).length, 1);

    await run.steer("see", { images: [{ name: "a.png", base64: RED.toString("base64") }] });
    first.say("Done.");
    (await world.model.next()).say("Done.");
    const blind = await world.model.next();
    assert.match(blind.prompt, /\[a\.png is not shown: you cannot see images/);
    await run.event("agent.warning");
    const refused = await run.api("POST", "/steer", {
      images: [{ id: run.named("run.steer")[0].properties.images[0].id }],
    });
    assert.equal(refused.code, "images_not_supported");
    blind.say("Done.");
    await run.succeeded();
    assert.match(run.named("agent.warning")[0].properties.message, /deepseek-v4-pro cannot see images/);
  },
  { providers: ["anthropic", "deepseek"] },
);

scenario("an MCP tool's screenshot is shown, and an image that the provider refuses is left out", async (world) => {
  world.settings(`[run.agent.mcps.browser]\ncommand = ${MCP_SERVER}`);
  world.write("page.png", await png("green", 1280, 8000));
  world.write("cut.png", RED.subarray(0, 60));
  const run = await execute(world, ["build this", "-"], { input: RED });
  (await world.model.next())
    .tool("mcp__browser__screenshot", { path: join(world.project, "page.png") })
    .tool("read_file", { file_path: "cut.png" })
    .finish();
  let request = await world.model.next();
  assert.equal(request.toolResults[0].content, "Took it.\nImage: image 1 (320×2000), shrunk from 1280×8000");
  assert.deepEqual([request.toolResults[1].is_error, request.images.length], [true, 2]);

  request.fail(400, "Could not process image");
  request = await world.model.next();
  assert.deepEqual(bytesIn(request), [RED]);
  assert.match(request.toolResults[0].content, /image 1 is not shown: the provider refused it/);
  request.fail(413, "Request Entity Too Large");
  request = await world.model.next();
  assert.deepEqual(bytesIn(request), []);
  request.fail(400, "Could not process image");
  assert.deepEqual([(await run.ended()).event, run.named("agent.warning").length], ["run.failed", 2]);

  await world.ok(["resume", "last", "-d"]);
  request = await world.model.next();
  assert.equal(request.images.length, 2);
  request.fail(403, "Contact support immediately");
  await (await world.handle(run.id)).ended();
  assert.equal(run.named("agent.warning").length, 2);
});
