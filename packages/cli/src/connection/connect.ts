import { existsSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { Client, fetchTransport, type Transport } from "@fabro/client";
import { socketTransport } from "@fabro/client/node";
import { CALLER_RUN_HEADER, FabroError, type RunSummary, ULID_PATTERN } from "@fabro/protocol";
import { locateHome } from "@fabro/system";
// Imported statically: a lazy import would run just when an upgrade has replaced the files.
import { ensureSupervisor } from "./daemon.ts";

const RECONNECT_MS = 1000;
/** Ten minutes, for a tunnel or a network to come back. */
const MAX_STREAM_LOSSES = 600;

export interface ServerOptions {
  /** An http URL, or the path of a socket. Default: FABRO_SERVER, else the supervisor of FABRO_HOME. */
  server?: string;
  /** Default: FABRO_TOKEN. */
  token?: string;
}

export function namedServer(): string | undefined {
  return process.env.FABRO_SERVER?.trim() || undefined;
}

export function refuseNamedServer(command: string): void {
  if (namedServer())
    throw new FabroError(
      "usage",
      `${command} works on this machine's own supervisor, so it takes no --server or FABRO_SERVER.`,
    );
}

function transportTo(server: string): Transport {
  if (server.startsWith("/")) return socketTransport(server);
  if (/^https?:\/\//.test(server) && URL.canParse(server)) return fetchTransport(new URL(server).origin);
  throw new FabroError("usage", `--server takes an http URL or the absolute path of a socket, not "${server}".`);
}

/** A transport that never retries, and never starts a supervisor. */
export function directTransport({
  server = namedServer(),
  token = process.env.FABRO_TOKEN?.trim(),
}: ServerOptions = {}): Transport {
  if (server === undefined) return socketTransport(locateHome(process.env).socket);
  if (token && /[^!-~]/.test(token))
    throw new FabroError("usage", "FABRO_TOKEN holds a space or another character that is not valid in a token.");
  const transport = transportTo(server);
  return (request) =>
    transport({ ...request, headers: { ...request.headers, ...(token && { authorization: `Bearer ${token}` }) } });
}

const own = new WeakSet<Client>();

/** Whether the client talks to this home's supervisor, the only one that the CLI may restart. */
export function isOwn(client: Client): boolean {
  return own.has(client);
}

async function restartOwn(hasConnected: boolean): Promise<void> {
  const home = locateHome(process.env);
  // A command that the supervisor ran must not undo a `server stop` either.
  if ((hasConnected || process.env.FABRO_SUPERVISOR_CHILD) && existsSync(home.stoppedMarker))
    throw new FabroError(
      "supervisor_stopped",
      "The supervisor was stopped. Its runs are suspended, and go on after: fabro server start",
    );
  await ensureSupervisor(home);
}

/**
 * A client that starts the home's supervisor when none answers, unless `server stop` ended the one it was using.
 * A server named with --server is never started. If it has answered before, the client waits for it to return.
 */
export function connect(options: ServerOptions = {}): Client {
  const server = options.server ?? namedServer();
  const bare = directTransport(options);
  let hasConnected = false;
  const transport: Transport = async (request) => {
    const response = await bare(request);
    hasConnected = true;
    return response;
  };
  const callerRun = process.env.FABRO_RUN_ID ?? "";
  const client = new Client({
    transport,
    headers: ULID_PATTERN.test(callerRun) ? { [CALLER_RUN_HEADER]: callerRun } : {},
    mostStreamLosses: server === undefined ? undefined : MAX_STREAM_LOSSES,
    async reconnect(lost) {
      if (server === undefined) return restartOwn(hasConnected);
      if (!hasConnected)
        throw new FabroError("supervisor_unreachable", `No supervisor answers at ${server}: ${lost.message}.`);
      await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
    },
  });
  if (server === undefined) own.add(client);
  return client;
}

/** Like git, skips an empty `.git` directory, which a sandbox leaves behind. */
function repositoryAround(directory: string): string | undefined {
  const git = join(directory, ".git");
  if (existsSync(git) && (statSync(git).isFile() || existsSync(join(git, "HEAD")))) return directory;
  return dirname(directory) === directory ? undefined : repositoryAround(dirname(directory));
}

/** The repository that a run in `directory` works on. */
export async function repositoryFor(directory: string): Promise<string | undefined> {
  const root = repositoryAround(directory);
  if (root === undefined) return undefined;
  const { Repo, isInSandboxedRun, isRepositoryOf } = await import("@fabro/git");
  if (isInSandboxedRun(root)) {
    const cause = `${root} belongs to a sandboxed run, and git would obey the settings that the run wrote there.`;
    throw new FabroError(
      "usage",
      `${cause} Go on with fabro continue, or apply its work and start from your checkout.`,
    );
  }
  // If git cannot read the repository, a later step reports why.
  return (await isRepositoryOf(new Repo(root, process.env), directory).catch(() => true)) ? root : undefined;
}

/** The root of the repository around the current directory, or else that directory. */
export function checkoutHere(): string {
  return repositoryAround(process.cwd()) ?? process.cwd();
}

/** Why a command wants a run: to read it, to change its state, or to change its files or the user's. */
export type Purpose = "read" | "change" | "change_files";

export function selectionOf(selector: string, purpose: Purpose): Parameters<Client["resolve"]>[0] {
  const directory = process.cwd();
  return {
    selector,
    directory,
    repository: repositoryAround(directory),
    changing: purpose !== "read",
    only_here: purpose === "change_files",
  };
}

/** Finds the run that the user means by `selector`. */
export async function findRun(selector: string, purpose: Purpose): Promise<{ client: Client; run: RunSummary }> {
  if (selector.trim() === "") throw new FabroError("usage", "RUN is blank. Give a run's id, its name or `last`.");
  const client = connect();
  return { client, run: await client.resolve(selectionOf(selector, purpose)) };
}
