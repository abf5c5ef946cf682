// dist/html-thread.mjs: turns one page into text.
import { parentPort, workerData } from "node:worker_threads";
import { convert } from "html-to-text";

parentPort?.postMessage(
  convert(workerData, { wordwrap: false, limits: { maxDepth: 200 }, selectors: [{ selector: "img", format: "skip" }] }),
);
