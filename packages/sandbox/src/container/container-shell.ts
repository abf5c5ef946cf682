// One command on a channel. It keeps the channel, and so the process group, until nothing that it started is left there.
import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { setTimeout as delay } from "node:timers/promises";
import { type ProcessId, shellQuote } from "@fabro/protocol";
import { deferred } from "@fabro/system";
import type { HeldShell, ShellPlace, StreamName } from "../sandbox.ts";
import { type Channel, STREAMS } from "./channel.ts";

/** The script comes on a descriptor, since an argument has a size limit and `pkill -f` would match it. */
const READ_THEN_RUN = 'fabro_script=$(cat <&3); exec 3<&-; eval "$fabro_script"';
const POLL_MS = 5;

/** Each command gets pipes of its own, so that what it leaves in the background cannot write into the next one's output. */
function commandFor(channel: Channel, script: string, { cwd, env, envInside }: ShellPlace, hasInput: boolean): string {
  const onBoth = (words: string): string => `${channel.printMark(words)}; ${channel.printMark(words)} >&2`;
  const variables = Object.entries({ ...env, ...envInside }).map(([name, value]) => shellQuote(`${name}=${value}`));
  const end = randomUUID();
  // Input that the program left unread must not be taken for commands.
  const afterwards = hasInput ? "until fabro_alone; do sleep 1; done; exit" : ":";
  // The shell's own "Terminated" goes to /dev/null. dash would drop redirections that stood on the subshell.
  return `{ { { { (
trap - TERM; ${channel.printMark("started")}
cd ${shellQuote(cwd)} 2>&5 && exec env ${variables.join(" ")} $fabro_shell -c ${shellQuote(READ_THEN_RUN)} bash 2>&5 5>&- ${hasInput ? "" : "</dev/null"} 3<<'${end}'
${script}
${end}
); fabro_code=$?; } 5>&2 2>/dev/null
${onBoth("exit $fabro_code")}
} 2>&1 1>&4 4>&- | cat >&2 4>&-; } 4>&1 | cat
fabro_left=some; fabro_alone && fabro_left=none
${onBoth("closed $fabro_left")}; ${afterwards}; }
`;
}

export interface ShellOwner {
  /** Runs a script on another channel. Never rejects. */
  query(script: string): Promise<unknown>;
  giveBack(channel: Channel): void;
}

export class ContainerShell implements HeldShell {
  readonly id: ProcessId;
  readonly stdin: PassThrough | null;
  readonly stdout = new PassThrough();
  readonly stderr = new PassThrough();
  readonly #exit = deferred<Awaited<HeldShell["exited"]>>();
  readonly exited = this.#exit.promise;
  readonly #started = deferred<void>();
  readonly #pipesClosed = deferred<void>();
  readonly #gone = deferred<void>();
  readonly #channel: Channel;
  readonly #place: ShellPlace;
  readonly #owner: ShellOwner;
  /** The kinds of mark that have come on one stream, and not yet on the other. */
  readonly #halfSeen = new Set<string>();
  #phase: "held" | "running" | "gone" = "held";
  #ending: Promise<void> | undefined;
  #signalling: Promise<unknown> = Promise.resolve();

  constructor(channel: Channel, place: ShellPlace, stdin: "ignore" | "pipe", owner: ShellOwner) {
    this.#channel = channel;
    this.#place = place;
    this.#owner = owner;
    // It matches no process outside, so nobody signals one by mistake.
    this.id = { pid: channel.client.pid ?? 0, start_time: `container ${randomUUID()}` };
    this.stdin = stdin === "pipe" ? new PassThrough().on("error", () => {}) : null;
    channel.client.once("close", this.#onLost);
    for (const name of STREAMS) {
      const resume = (): unknown => channel.client[name].resume();
      this[name].on("drain", resume).on("close", resume);
      channel.listeners[name] = { onData: (data) => this.#write(name, data), onMark: (words) => this.#onMark(words) };
    }
  }

  release(script: string): void {
    if (this.#phase !== "held") return;
    this.#phase = "running";
    this.#channel.client.stdin.write(commandFor(this.#channel, script, this.#place, this.stdin !== null));
  }

  abandon(): void {
    if (this.#phase !== "held") return;
    this.#exit.resolve({ exitCode: 1, signal: null });
    this.#endStreams();
    this.#finish(true);
  }

  isRunning(): boolean {
    return this.#phase !== "gone";
  }

  end(graceMs: number): Promise<void> {
    this.abandon();
    this.#ending ??= this.#terminate(graceMs);
    return this.#ending;
  }

  async kill(): Promise<void> {
    this.abandon();
    if (!this.isRunning()) return;
    // From here on the channel must not go to another command, which the signal would hit.
    this.#finish(false);
    await this.#owner.query(`kill -KILL -${this.#channel.group}`);
    this.#channel.client.kill("SIGKILL");
    this.#onLost();
  }

  async #terminate(graceMs: number): Promise<void> {
    const withinGrace = (waiting: Promise<void>): Promise<void> =>
      Promise.race([waiting, this.#gone.promise, delay(graceMs, undefined, { ref: false })]);
    // Until then the signal would be ignored.
    await withinGrace(this.#started.promise);
    if (!this.isRunning()) return;
    this.#signalling = this.#owner.query(`kill -TERM -${this.#channel.group}`);
    await this.#signalling;
    await withinGrace(this.stdin ? this.#gone.promise : this.#pipesClosed.promise.then(() => this.#untilAlone()));
    await this.kill();
  }

  async #untilAlone(): Promise<void> {
    while (this.isRunning()) {
      if (await this.#channel.query("fabro_alone && echo yes")) this.#finish(true);
      else await delay(POLL_MS);
    }
  }

  #write(name: StreamName, data: Buffer): void {
    if (this[name].writable && !this[name].write(data)) this.#channel.client[name].pause();
  }

  #onMark([kind = "", value]: string[]): void {
    if (kind === "started") {
      this.stdin?.pipe(this.#channel.client.stdin);
      return this.#started.resolve();
    }
    // The two streams travel apart, and each mark comes after its stream's output.
    if (!this.#halfSeen.delete(kind)) return void this.#halfSeen.add(kind);
    if (kind === "exit") return this.#exit.resolve({ exitCode: Number(value) & 255, signal: null });
    this.#endStreams();
    this.#pipesClosed.resolve();
    if (value === "none") this.#finish(this.stdin === null);
  }

  readonly #onLost = (): void => {
    this.#finish(false);
    this.#endStreams();
  };

  #endStreams(): void {
    this.#exit.resolve({ exitCode: null, signal: "SIGKILL" });
    for (const name of STREAMS) {
      this[name].end();
      this.#channel.client[name].resume();
    }
  }

  #finish(isReusable: boolean): void {
    if (!this.isRunning()) return;
    this.#phase = "gone";
    this.#channel.client.off("close", this.#onLost);
    this.#gone.resolve();
    if (!isReusable) return this.#channel.close();
    // A signal that is on its way must not hit the next command.
    void this.#signalling.then(() => this.#owner.giveBack(this.#channel));
  }
}
