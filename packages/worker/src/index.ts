// The `fabro worker` process, for one run. It reads controls on stdin, writes events to stdout and delivers steers.
export { workerMain } from "./main.ts";
export { probeModel } from "./probe.ts";
