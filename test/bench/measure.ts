import { readdirSync, readFileSync } from "node:fs";
import { request } from "node:http";
import { text } from "node:stream/consumers";

const TICKS_PER_SECOND = 100;

export function quantile(samples, fraction) {
  return samples.toSorted((a, b) => a - b)[Math.min(samples.length - 1, Math.floor(samples.length * fraction))];
}

export const median = (samples) => quantile(samples, 0.5);

/** A row of the table. */
export function timing(measure, samples, target, unit = "ms") {
  const [middle, p99] = [0.5, 0.99].map((fraction) => `${quantile(samples, fraction).toFixed(1)} ${unit}`);
  return { measure, median: middle, p99, samples: samples.length, target };
}

/** A row for what is measured once. */
export const figure = (measure, value, target = "") => ({ measure, median: value, samples: 1, target });

export async function timeOf(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

export async function repeated(count, measure) {
  const samples = [];
  while (samples.length < count) samples.push(await measure(samples.length));
  return samples;
}

/** Over a connection that is kept open, as a peer's pipe is. Resolves with the body of the response. */
export function post(socketPath, path, body) {
  return new Promise((resolve, reject) => {
    request({ socketPath, path, method: "POST" }, (response) =>
      response.statusCode < 300 ? resolve(text(response)) : reject(new Error(`${path}: ${response.statusCode}`)),
    )
      .on("error", reject)
      .end(JSON.stringify(body));
  });
}

const proc = (pid, name) => readFileSync(`/proc/${pid}/${name}`, "latin1");

export function treeOf(pid) {
  const children = readdirSync(`/proc/${pid}/task`).flatMap((task) =>
    proc(pid, `task/${task}/children`).split(" ").filter(Boolean),
  );
  return [pid, ...children.flatMap(treeOf)];
}

/** `name` is Rss or Pss. */
export const mibOf = (pid, name = "Rss") =>
  Number(new RegExp(`^${name}: +(\\d+)`, "m").exec(proc(pid, "smaps_rollup"))[1]) / 1024;
export const peakMibOf = (pid) => Number(/VmHWM:\s+(\d+)/.exec(proc(pid, "status"))[1]) / 1024;
export const bytesReadBy = (pid) => Number(/rchar: (\d+)/.exec(proc(pid, "io"))[1]);
export const openFilesOf = (pid) => readdirSync(`/proc/${pid}/fd`).length;

export function cpuSeconds(pid) {
  const fields = proc(pid, "stat").split(") ").at(-1).split(" ");
  return (Number(fields[11]) + Number(fields[12])) / TICKS_PER_SECOND;
}
