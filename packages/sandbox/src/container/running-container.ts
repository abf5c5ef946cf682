import type { ChildProcessWithoutNullStreams } from "node:child_process";
import { once } from "node:events";
import { shellQuote } from "@fabro/protocol";
import { PROCESS_MARKER, untilAborted, withTimeLimit } from "@fabro/system";
import type { HeldShell, ShellPlace } from "../sandbox.ts";
import type { Channel } from "./channel.ts";
import { ChannelPool } from "./channel-pool.ts";
import { ContainerShell } from "./container-shell.ts";
import { type Engine, sandboxError, TIMEOUT_MS } from "./engine.ts";
import { stopContainer } from "./inventory.ts";

const QUERY_TIMEOUT_MS = 15_000;

/** A container from one start to its stop. */
export class RunningContainer {
  readonly stopped: Promise<unknown>;
  readonly #engine: Engine;
  readonly #name: string;
  readonly #keeper: ChildProcessWithoutNullStreams;
  readonly #channels: ChannelPool;

  private constructor(engine: Engine, name: string) {
    this.#engine = engine;
    this.#name = name;
    this.#keeper = engine.spawn(["start", "--attach", "--interactive", name], { detached: true });
    this.stopped = new Promise((resolve) => this.#keeper.once("close", resolve));
    this.#channels = new ChannelPool(engine, name);
  }

  static async start(engine: Engine, name: string): Promise<RunningContainer> {
    const running = new RunningContainer(engine, name);
    const { stdout, stderr } = running.#keeper;
    let said = "";
    stderr.on("data", (data) => (said = (said + data).slice(-4096)));
    const tooLate = setTimeout(() => running.#keeper.kill("SIGKILL"), TIMEOUT_MS);
    const first = await Promise.race([once(stdout, "data").then(String), running.stopped.then(() => "")]);
    clearTimeout(tooLate);
    stdout.resume();
    if (first.startsWith("ready")) return running;
    await running.stop();
    throw first.startsWith("elsewhere")
      ? sandboxError(`${engine.name} does not see this machine's files. Its daemon has to run here.`)
      : engine.errorOf("Cannot start the container, which needs a POSIX sh", said || first);
  }

  async startShell(place: ShellPlace, stdin: "ignore" | "pipe"): Promise<HeldShell> {
    const owner = {
      query: (script: string) => this.query(script),
      giveBack: (channel: Channel) => this.#channels.giveBack(channel),
    };
    return new ContainerShell(await this.#channels.take(), place, stdin, owner);
  }

  /** If the container does not answer, it is stopped, so that a signal takes effect in any case. */
  async query(script: string): Promise<string> {
    const ask = async (): Promise<string | undefined> => {
      const channel = await this.#channels.take();
      const output = await channel.query(script);
      this.#channels.giveBack(channel);
      return output;
    };
    // A command such as `killall sh` may just have ended the first channel.
    const asking = ask().then((output) => output ?? ask());
    const output = await withTimeLimit(QUERY_TIMEOUT_MS, new AbortController().signal, (signal) =>
      untilAborted(asking, signal),
    ).catch(() => undefined);
    if (output === undefined) await stopContainer(this.#engine, this.#name).catch(() => {});
    return output ?? "";
  }

  async signalMarked(prefixes: readonly string[], signal: NodeJS.Signals, since = 0): Promise<number> {
    const patterns = prefixes.map((prefix) => `*${shellQuote(`${PROCESS_MARKER}=${prefix}`)}*`).join("|");
    // Not grep, since that of busybox stops at the first NUL.
    const listing = await this.query(`read -r fabro_line </proc/uptime; echo "$fabro_line"
for fabro_file in /proc/[0-9]*; do
  case $(tr '\\000' ' ' <"$fabro_file/environ") in ${patterns}) cat "$fabro_file/stat"; esac
done`);
    const [uptime = "", ...stats] = listing.trim().split("\n");
    const bootedAt = Date.now() - Number.parseFloat(uptime) * 1000;
    // See proc_pid_stat(5). The start is in hundredths of a second since boot.
    const startOf = (stat: string): number =>
      bootedAt + Number(stat.slice(stat.lastIndexOf(")") + 2).split(" ")[19]) * 10;
    const pids = stats.filter((stat) => startOf(stat) >= since).map((stat) => Number.parseInt(stat, 10));
    if (pids.length > 0) await this.query(`kill -${signal.slice("SIG".length)} ${pids.join(" ")}`);
    return pids.length;
  }

  async stop(): Promise<void> {
    this.#keeper.stdin.end();
    // The run may have kept its first process from reading that.
    await withTimeLimit(QUERY_TIMEOUT_MS, new AbortController().signal, (signal) =>
      untilAborted(this.stopped, signal),
    ).catch(() => stopContainer(this.#engine, this.#name));
  }
}
