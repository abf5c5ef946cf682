// What fabro needs from the operating system: its home, processes, locks, synced writes, threads, timers, HTTP
// and an image decoder.
export {
  type Clock,
  setAwakeTimeout,
  sleepUntil,
  TimedOut,
  untilAborted,
  withChildController,
  withTimeLimit,
} from "./abort.ts";
export { syncDirectory, writeDurably } from "./durable.ts";
export { endOfLog } from "./end-of-log.ts";
export { envFilesAbove, envFilesBelow, secretsInFiles } from "./env-files.ts";
export {
  createHome,
  type Home,
  locateHome,
  readServerFlags,
  type ServerFlags,
  saveServerFlags,
  TORN_LINES,
} from "./home.ts";
export { lockHome } from "./home-lock.ts";
export { createFetch, readUpTo } from "./http-fetch.ts";
export { checkImageSize, IMAGE_HEAD_BYTES, imageFormatOf, type ShrunkImage, shrinkImage } from "./images.ts";
export { findNode, isBuilt } from "./install.ts";
export { killLeftovers, killLeftoversHere } from "./leftovers.ts";
export { onLines } from "./lines.ts";
export { entryPathOf, isInside, realPathOf } from "./paths.ts";
export {
  groupIsRunning,
  identify,
  isInBackground,
  isRunning,
  PROCESS_MARKER,
  sendSignal,
  signalGroup,
  signalMarked,
} from "./processes.ts";
export { waitForAll } from "./promises.ts";
export { removeTree } from "./remove-tree.ts";
export { keyOfCorrection, type RuleScope, type RulesFile, rulesFilesOf } from "./rules.ts";
export { inThread, serveThread } from "./thread.ts";
