import { once } from "node:events";
import { closeSync, constants, fstatSync, openSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { codeOf } from "@fabro/protocol";
import type { Home } from "./home.ts";

/** From <fcntl.h> on macOS and the BSDs. Node passes it through but has no name for it. */
const O_EXLOCK = 0x20;

/** The socket's name includes the home's inode. The directory stays open, so that the inode cannot be reused. */
async function lockByAbstractSocket(home: Pick<Home, "root" | "socket">): Promise<void> {
  const directory = openSync(home.root, "r");
  const { dev, ino } = fstatSync(directory, { bigint: true });
  const lock = createServer((connection) => connection.destroy()).unref();
  await once(lock.listen(`\0fabro:${dev}:${ino}`), "listening").catch((error: unknown) => {
    closeSync(directory);
    throw error;
  });
}

async function isListening(socket: string): Promise<boolean> {
  const connection = connect(socket);
  return once(connection, "connect")
    .then(
      () => true,
      () => false,
    )
    .finally(() => connection.destroy());
}

/** Locks the home until this process exits, when the kernel frees the lock. False if another supervisor has it. */
export async function lockHome(home: Pick<Home, "root" | "socket">): Promise<boolean> {
  try {
    if (process.platform === "linux") await lockByAbstractSocket(home);
    else
      openSync(
        join(home.root, "server.lock"),
        constants.O_CREAT | constants.O_RDWR | constants.O_NONBLOCK | O_EXLOCK,
        0o600,
      );
  } catch (error) {
    if (codeOf(error) === "EADDRINUSE" || codeOf(error) === "EAGAIN") return false;
    throw error;
  }
  // An abstract socket is seen only in its own network namespace, but the socket file is seen from all.
  return !(await isListening(home.socket));
}
