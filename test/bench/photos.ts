import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as delay } from "node:timers/promises";
import { phonePhoto } from "../support/images.ts";
import { ROOT } from "../support/world.ts";
import { interrupter } from "./load.ts";
import { timeOf, timing } from "./measure.ts";

const TRIALS = 20;

/** Interrupts one run while another is sent a 12-megapixel photo. Any busy core slows an interrupt, so two loads are not fabro's. */
export async function benchPhotos(world) {
  const interrupts = await interrupter(world);
  await interrupts("warming", 20);
  const shown = (await world.ok(["create", "flow.fabro"])).trim();
  const photo = await phonePhoto();
  world.write("photo.jpg", photo);
  world.write("body.json", JSON.stringify({ images: [{ base64: photo.toString("base64") }] }));
  const env = {
    SOCKET: join(world.home, "fabro.sock"),
    URL: `http://localhost/api/v1/runs/${shown}/steer`,
    SHRINK: join(ROOT, "dist/shrink-image.mjs"),
  };
  const loads = Object.entries({
    nothing: "sleep 0.6",
    "`fabro steer --image`": `fabro steer ${shown} --image photo.jpg`,
    "the photo posted whole, as the web app does": `curl -sf --unix-socket "$SOCKET" --json @body.json "$URL"`,
    "the decoder alone, with nothing sent to fabro": `node "$SHRINK" < photo.jpg > /dev/null`,
    "a shell's busy loop": "timeout 0.6 sh -c 'while :; do :; done'; true",
  }).map(([name, line]) => ({ name, line, times: [], interrupted: [], longest: [] }));

  async function during(load, measure) {
    let isDone = false;
    const running = timeOf(async () => {
      const { code, stderr } = await world.sh(load.line, { env });
      isDone = true;
      if (code !== 0) throw new Error(`${load.line}: ${stderr}`);
    });
    const samples = [];
    while (!isDone) samples.push(await measure());
    load.times.push(await running);
    return samples;
  }
  let count = 0;
  const interrupt = async () => (await interrupts(`photo ${count++}`, 1))[0];
  const ping = () => delay(1).then(() => timeOf(async () => text(await world.open("GET", "/health"))));
  for (let trial = 0; trial < TRIALS; trial++)
    for (const load of trial % 2 ? loads : loads.toReversed()) {
      load.interrupted.push(...(await during(load, interrupt)));
      load.longest.push(Math.max(...(await during(load, ping))));
    }
  return loads.flatMap(({ name, times, interrupted, longest }) => [
    timing(`An interrupt beside ${name}`, interrupted, ""),
    timing("The supervisor's slowest answer meanwhile", longest, ""),
    timing("The load itself", times, ""),
  ]);
}
