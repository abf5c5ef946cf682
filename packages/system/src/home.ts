import { appendFileSync, chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import { FabroError, messageOf } from "@fabro/protocol";

/** macOS has the shorter limit, and Node would silently truncate a longer path. */
const MAX_SOCKET_PATH_BYTES = 103;

/** The file beside a journal that keeps the incomplete lines cut off its end after a crash. */
export const TORN_LINES = "events.torn";

export interface Home {
  root: string;
  socket: string;
  runs: string;
  worktrees: string;
  /** A file for each run that may still have notifications to send. */
  outbox: string;
  /** For each run that is to open a pull request, its environment. */
  pullRequestsDue: string;
  /** For each update that is under way, its request. */
  updatesDue: string;
  /** For each workspace whose review is being answered or watched, the environment to do that with. */
  reviewsDue: string;
  /** For each Daytona sandbox that may exist, what is needed to delete it. */
  sandboxesDue: string;
  /** The Slack tokens, the state of that connection, and a file for each run's thread. */
  slack: { root: string; env: string; status: string; threads: string };
  /** An empty file for each container engine that a run has used, so that `prune` asks no other. */
  engines: string;
  settings: string;
  /** Summaries of finished runs: a cache. */
  index: string;
  log: string;
  /** Hashes of recent steers, to notice one that is repeated: a cache. */
  pastSteers: string;
  /** The bearer token for TCP. */
  token: string;
  /** For each repository, the environment of the last `fabro web` in it. Kept until `server stop`. */
  webEnv: string;
  /** A copy of the build that the supervisor was started from. */
  buildCopy: string;
  /** The running supervisor's pid and start time. */
  pidFile: string;
  /** The flags of `server start`, which hold until `server stop`. */
  flagsFile: string;
  /** Left by `server stop`, so that attached commands exit instead of starting another supervisor. */
  stoppedMarker: string;
}

export function locateHome(env: NodeJS.ProcessEnv): Home {
  const root = resolve(env.FABRO_HOME || join(homedir(), ".fabro"));
  const socket = join(root, "fabro.sock");
  const length = Buffer.byteLength(socket);
  if (length > MAX_SOCKET_PATH_BYTES) {
    throw new FabroError(
      "invalid_home",
      `The socket path ${socket} is ${length} bytes long and the limit is ${MAX_SOCKET_PATH_BYTES}. Set FABRO_HOME to a shorter path.`,
    );
  }
  const slack = join(root, "server.slack");
  return {
    root,
    socket,
    runs: join(root, "runs"),
    engines: join(root, "engines"),
    outbox: join(root, "outbox"),
    pullRequestsDue: join(root, "server.pull-requests"),
    updatesDue: join(root, "server.updates"),
    reviewsDue: join(root, "server.reviews"),
    sandboxesDue: join(root, "server.sandboxes"),
    slack: {
      root: slack,
      env: join(slack, "env.json"),
      status: join(slack, "status.json"),
      threads: join(slack, "threads"),
    },
    worktrees: join(root, "worktrees"),
    settings: resolve(env.FABRO_CONFIG || join(root, "settings.toml")),
    index: join(root, "index.jsonl"),
    log: join(root, "server.log"),
    pastSteers: join(root, "server.steers"),
    token: join(root, "token"),
    webEnv: join(root, "server.env"),
    buildCopy: join(root, "server.build"),
    pidFile: join(root, "server.pid"),
    flagsFile: join(root, "server.json"),
    stoppedMarker: join(root, "server.stopped"),
  };
}

export function createHome(home: Home): void {
  try {
    // A home may lie inside a repository, whose snapshots must not take in the environments kept here.
    const ignored = "/runs/\n/worktrees/\n/outbox/\n/engines/\n/index.jsonl\n/token\n/server.*\n/.gitignore\n";
    if (mkdirSync(home.runs, { recursive: true, mode: 0o700 })) appendFileSync(join(home.root, ".gitignore"), ignored);
    chmodSync(home.root, 0o700);
  } catch (cause) {
    throw new FabroError("invalid_home", `Cannot use ${home.root} as FABRO_HOME: ${messageOf(cause)}`, { cause });
  }
}

export interface ServerFlags {
  max_concurrent_runs?: number;
  /** Where to listen for TCP. */
  bind?: string;
  /** The origin of an HTTPS proxy in front of that address. */
  public_url?: string;
}

export function readServerFlags(home: Home): ServerFlags {
  try {
    return JSON.parse(readFileSync(home.flagsFile, "utf8"));
  } catch {
    return {};
  }
}

export function saveServerFlags(home: Home, flags: ServerFlags): void {
  createHome(home);
  writeFileSync(home.flagsFile, JSON.stringify(flags), { mode: 0o600 });
}
