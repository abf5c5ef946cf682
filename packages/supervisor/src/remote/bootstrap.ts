// Starts a worker on a machine that has only Node, by sending the worker down the same pipe first.
import { createHash } from "node:crypto";
import { PassThrough } from "node:stream";
import type { SpawnedWorker } from "../workers/spawn-worker.ts";

const ANSWER = /\nfabro-worker (cached|wanted)\n/;
/** A longer banner is passed on without waiting for the answer. */
const MAX_ANSWER_LENGTH = 32;

/** Unpacks the worker unless an earlier run has, and then becomes it. */
const scriptFor = (hash: string, bytes: number): string => `
import fs from "node:fs";
import { createHash } from "node:crypto";
import { homedir } from "node:os";
import { pathToFileURL } from "node:url";
import { gunzipSync } from "node:zlib";
try {
if (parseInt(process.versions.node) < 20) throw Error("fabro needs Node 20 or later, and this is " + process.version);
const cache = (process.env.XDG_CACHE_HOME || homedir() + "/.cache") + "/fabro/workers/";
const own = cache + "${hash}";
fs.mkdirSync(cache, { recursive: true, mode: 0o700 });
const has = fs.existsSync(own + "/worker.js");
console.log("\\nfabro-worker " + (has ? "cached" : "wanted"));
if (!has) {
const gz = await new Promise((resolve) => process.stdin.on("readable", function onReadable() {
const whole = process.stdin.read(${bytes});
if (whole) { process.stdin.off("readable", onReadable); resolve(whole); }
}));
if (!createHash("sha256").update(gz).digest("hex").startsWith("${hash}")) throw Error("the worker arrived damaged");
const draft = fs.mkdtempSync(own);
for (const [name, text] of JSON.parse(gunzipSync(gz))) fs.writeFileSync(draft + "/" + name, text, { encoding: "latin1", flush: true });
try { fs.renameSync(draft, own); } catch { fs.rmSync(draft, { recursive: true }); }
}
fs.utimesSync(own, new Date(), new Date());
await import(pathToFileURL(own + "/worker.js"));
} catch (error) { console.error(error.message); process.exit(1); }`;

/** No word needs quoting, since ssh joins them into a shell line, and srun and kubectl do not. */
export function bootstrapCommand(bundle: Buffer): string[] {
  const hash = createHash("sha256").update(bundle).digest("hex").slice(0, 24);
  const encoded = scriptFor(hash, bundle.length).replace(
    /[^\w.]/g,
    (character) => `%${Buffer.from(character).toString("hex")}`,
  );
  return ["node", "--import", `data:text/javascript,${encoded}`, "--eval", "0"];
}

/** The pipes of the worker that `bootstrapCommand` starts. What is written to them waits until that worker is there. */
export function afterBootstrap(launched: SpawnedWorker, bundle: Buffer): SpawnedWorker {
  const [stdin, stdout] = [new PassThrough(), new PassThrough()];
  launched.stdin.on("error", () => {});
  let held = "";
  const pass = (text: string): boolean => stdout.write(Buffer.from(text, "latin1"));
  const onEnd = (): void => void stdout.end(Buffer.from(held, "latin1"));
  const onData = (chunk: Buffer): void => {
    held += chunk.toString("latin1");
    const answer = ANSWER.exec(held);
    pass(answer ? held.replace(ANSWER, "\n") : held.slice(0, -MAX_ANSWER_LENGTH));
    held = answer ? "" : held.slice(-MAX_ANSWER_LENGTH);
    if (!answer) return;
    launched.stdout.off("data", onData).pipe(stdout, { end: false });
    if (answer[1] === "wanted") launched.stdin.write(bundle);
    stdin.pipe(launched.stdin);
  };
  launched.stdout.on("data", onData).once("close", onEnd);
  return { ...launched, stdin, stdout };
}
