// A long-lived shell in a container. It runs one command after another, since a `docker exec` for each takes 100 ms.
import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { randomBytes } from "node:crypto";
import type { StreamName } from "../sandbox.ts";
import { type Engine, TIMEOUT_MS } from "./engine.ts";
import { type MarkListener, splitAtMarks } from "./marks.ts";

export const STREAMS: readonly StreamName[] = ["stdout", "stderr"];

/** Gives the shell a process group of its own, which runc does and crun does not. */
const LEAD_A_GROUP = `read -r _ _ _ _ group _ </proc/$$/stat
[ "$group" = $$ ] && exec sh
command -v setsid >/dev/null && exec setsid sh
exec bash -c 'set -m; sh; exit'`;

/**
 * The shell outlasts a SIGTERM for its group, so that it can report the end of the command.
 * `fabro_alone` succeeds if nothing else is running in that group.
 */
const SETUP = `trap '' TERM
fabro_shell=sh; command -v bash >/dev/null && fabro_shell='bash --norc'
fabro_alone() {
  for fabro_file in /proc/[0-9]*/stat; do
    read -r fabro_line <"$fabro_file" || continue
    set -- \${fabro_line##*") "}
    [ "$3" = $$ ] && [ "$1" != Z ] && [ "$fabro_file" != /proc/$$/stat ] && return 1
  done 2>/dev/null
  return 0
}
echo $$`;

const MAX_REPLY_LENGTH = 1024 * 1024;
const IGNORE: MarkListener = { onData() {}, onMark() {} };

export class Channel {
  readonly client: ChildProcessWithoutNullStreams;
  readonly closed: Promise<void>;
  isOpen = true;
  /** The id of its process group, inside the container. */
  group = 0;
  listeners: Record<StreamName, MarkListener> = { stdout: IGNORE, stderr: IGNORE };
  readonly #mark = randomBytes(12).toString("hex");

  private constructor(client: ChildProcessWithoutNullStreams) {
    this.client = client;
    this.closed = new Promise<void>((resolve) => client.once("close", resolve)).then(() => this.close());
    for (const name of STREAMS)
      client[name].on(
        "data",
        splitAtMarks(`\x1e${this.#mark}`, () => this.listeners[name]),
      );
  }

  static async open(engine: Engine, container: string): Promise<Channel> {
    const channel = new Channel(engine.spawn(["exec", "--interactive", container, "sh", "-c", LEAD_A_GROUP]));
    let stderr = "";
    channel.listeners.stderr = { ...IGNORE, onData: (data) => (stderr = (stderr + data).slice(-4096)) };
    const tooLate = setTimeout(() => channel.client.kill("SIGKILL"), TIMEOUT_MS);
    channel.group = Number(await channel.query(SETUP));
    clearTimeout(tooLate);
    if (channel.group > 1) return channel;
    channel.close();
    throw engine.errorOf("Cannot start a shell in the container", stderr);
  }

  /** A shell command that prints a mark to its stdout, in one write. `words` may name variables. */
  printMark(words: string): string {
    return `printf '\\036%s %s\\n' ${this.#mark} "${words}"`;
  }

  /** Runs fabro's own `script` in the shell itself. Resolves with its output, or undefined if the channel closes. */
  query(script: string): Promise<string | undefined> {
    let output = "";
    const answer = new Promise<string>((resolve) => {
      const onData = (data: Buffer): string => (output = (output + data).slice(0, MAX_REPLY_LENGTH));
      this.listeners.stdout = { onData, onMark: () => resolve(output) };
    });
    this.client.stdin.write(`{ ${script}\n} </dev/null 2>/dev/null; ${this.printMark("done")}\n`);
    return Promise.race([answer, this.closed.then(() => undefined)]);
  }

  /** The shell exits at the end of its input. A command that it is running goes on. */
  close(): void {
    this.isOpen = false;
    this.client.stdin.end();
    for (const name of STREAMS) this.client[name].resume();
  }
}
