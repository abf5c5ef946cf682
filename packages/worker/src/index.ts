// The `fabro worker` process, which runs one run: it reads controls on stdin, writes events to stdout, and holds the steering hub.
export { workerMain } from "./main.ts";
export { probeModel } from "./probe.ts";
