import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { Client } from "@fabro/client/client";
import { socketTransport } from "@fabro/client/node/socket-transport";
import type { Transport } from "@fabro/client/transport";
import type { RunSummary } from "@fabro/protocol/api";
import { FabroError } from "@fabro/protocol/errors";
import { CALLER_RUN_HEADER, ULID_PATTERN } from "@fabro/protocol/ids";
import { locateHome } from "@fabro/protocol/node/home";

/** A client that starts a supervisor when none answers, unless `server stop` took away the one it was talking to. */
export function connect(): Client {
  const home = locateHome(process.env);
  const socket = socketTransport(home.socket);
  let hasConnected = false;
  const transport: Transport = async (request) => {
    const response = await socket(request);
    hasConnected = true;
    return response;
  };
  const callerRun = process.env.FABRO_RUN_ID ?? "";
  return new Client({
    transport,
    headers: ULID_PATTERN.test(callerRun) ? { [CALLER_RUN_HEADER]: callerRun } : {},
    async reconnect() {
      if (hasConnected && existsSync(home.stoppedMarker)) {
        throw new FabroError(
          "supervisor_stopped",
          "The supervisor was stopped. Its runs are suspended, and go on after: fabro server start",
        );
      }
      const { ensureSupervisor } = await import("./daemon.ts");
      await ensureSupervisor(home);
    },
  });
}

export function repositoryAround(directory: string): string | undefined {
  if (existsSync(join(directory, ".git"))) return directory;
  return dirname(directory) === directory ? undefined : repositoryAround(dirname(directory));
}

export function selectionOf(selector: string, purpose: "read" | "change"): Parameters<Client["resolve"]>[0] {
  const directory = process.cwd();
  return { selector, directory, repository: repositoryAround(directory), changing: purpose === "change" };
}

/** Finds the run that the user means by `selector`, to look at it or to change it. */
export async function findRun(
  selector: string,
  purpose: "read" | "change",
): Promise<{ client: Client; run: RunSummary }> {
  if (selector.trim() === "") throw new FabroError("usage", "RUN is blank. Give a run's id, its name or `last`.");
  const client = connect();
  return { client, run: await client.resolve(selectionOf(selector, purpose)) };
}
