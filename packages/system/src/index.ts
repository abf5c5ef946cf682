// What fabro needs from the operating system: its home, processes, locks, synced writes, threads, timers, HTTP,
// an image decoder, and the files in which people set up their coding agents.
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
export { agentFor, createFetch, proxyFor, readUpTo } from "./http-fetch.ts";
export { checkImageSize, IMAGE_HEAD_BYTES, imageFormatOf, type ShrunkImage, shrinkImage } from "./images.ts";
export { findNode, isBuilt } from "./install.ts";
export { idsIn, readJson, writeJson } from "./json-files.ts";
export { killLeftovers, killLeftoversHere } from "./leftovers.ts";
export { onLines, splitLines } from "./lines.ts";
export { directoriesDownTo, entryPathOf, isInside, realPathOf } from "./paths.ts";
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
export { type Deferred, deferred, waitForAll } from "./promises.ts";
export { removeTree } from "./remove-tree.ts";
export { keyOfCorrection, type RuleScope, type RulesFile, readRules, rulesFilesOf } from "./rules.ts";
export {
  findInstructions,
  findNestedInstructions,
  INSTRUCTION_NAMES,
  type InstructionFile,
  type InstructionPlace,
  instructionPaths,
} from "./setup/instructions.ts";
export { homesIn, namesIn, rootAbove, type SetupPlace, splitFrontMatter } from "./setup/places.ts";
export { findSkillFiles, skillLibraries, usersSkillLibraries } from "./setup/skills.ts";
export { inThread, serveThread } from "./thread.ts";
export { Transfer } from "./transfer.ts";
export { keepWebEnvironment, readWebEnvironments, scopeOf, type WebEnvironment } from "./web-environments.ts";
