// A Daytona sandbox costs money until it is stopped. So each is recorded before it is asked for, and the record stays
// until Daytona has deleted it, whatever becomes of its run or of this process.
import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { type DaytonaSettings, type Environment, messageOf, sshCommand } from "@fabro/protocol";
import { type Home, idsIn, readJson, syncDirectory, writeJson } from "@fabro/system";
import { Turns } from "../turns.ts";
import { DaytonaSandbox, Refused } from "./daytona.ts";

const [FIRST_RETRY_MS, MAX_RETRY_MS] = [1000, 300_000];
/** How long after a request that got no answer Daytona may still make the sandbox. */
const MAY_APPEAR_MS = 10 * 60_000;
const MAX_STOP_MS = 5000;
const TO_REACH_DAYTONA = /^(?:DAYTONA_\w+|\w+_proxy|NODE_EXTRA_CA_CERTS)$/i;

interface SandboxRecord {
  env: Environment;
  preserve?: boolean;
  /** When it was asked for, until Daytona has answered. */
  askedAt?: number;
  /** `kept` is stopped until its run is removed, since it has files that did not come back. `preserved` is the user's. */
  wanted: "started" | "stopped" | "kept" | "preserved" | "deleted";
  /** Why the last try to stop or delete it failed. `fabro doctor` shows this. */
  problem?: string;
}

export class Sandboxes {
  readonly #home: Home;
  readonly #log: (message: string) => void;
  /** By run. The calls about one sandbox are made one after another. */
  readonly #turns = new Turns();

  constructor(home: Home, log: (message: string) => void) {
    this.#home = home;
    this.#log = log;
  }

  /** Finishes what the last supervisor left. */
  catchUp(isRemoved: (runId: string) => boolean): void {
    for (const id of idsIn(this.#home.sandboxesDue)) {
      if (isRemoved(id)) this.release(id, false);
      else this.#settle(id);
    }
  }

  /** For a supervisor that is stopping. The next one repeats what this does not finish. */
  async stopAll(): Promise<void> {
    for (const id of idsIn(this.#home.sandboxesDue)) this.stop(id);
    await Promise.race([Promise.all(this.#turns.pending.values()), delay(MAX_STOP_MS, undefined, { ref: false })]);
  }

  /** Makes or starts the run's sandbox. Resolves with a command that runs what follows it there. */
  connect(runId: string, settings: DaytonaSettings, runEnv: Environment, signal: AbortSignal): Promise<string[]> {
    const env = Object.fromEntries(Object.entries(runEnv).filter(([name]) => TO_REACH_DAYTONA.test(name)));
    const sandbox = new DaytonaSandbox(runId, env);
    const note = (changes: Partial<SandboxRecord>): void =>
      writeJson(this.#pathOf(runId), {
        wanted: "started",
        ...this.#read(runId),
        env,
        preserve: settings.preserve,
        ...changes,
      });
    if (this.#read(runId)) note({ wanted: "started" });
    return this.#turns.inTurn(runId, async () => {
      if (!(await sandbox.settled(signal))) {
        const plan = await sandbox.plan(runId, settings);
        signal.throwIfAborted();
        note({ askedAt: Date.now() });
        await syncDirectory(this.#home.sandboxesDue);
        await sandbox.create(plan).catch((error: unknown) => {
          if (error instanceof Refused) note({ askedAt: undefined });
          throw error;
        });
      }
      note({ askedAt: undefined });
      await sandbox.start(signal);
      const config = `${this.#pathOf(runId)}.ssh`;
      const knownHosts = `UserKnownHostsFile "${join(this.#home.root, "server.known_hosts").replaceAll("%", "%%")}"\n`;
      writeFileSync(config, (await sandbox.sshConfig()) + knownHosts, { mode: 0o600 });
      return sshCommand(sandbox.name, ["-F", config]);
    });
  }

  /** Does nothing for a run that has no sandbox. */
  stop(runId: string): void {
    if (this.#read(runId)?.wanted === "started") this.#want(runId, "stopped");
  }

  release(runId: string, keeps: boolean): void {
    const want = (): void => this.#want(runId, this.#read(runId)?.preserve ? "preserved" : keeps ? "kept" : "deleted");
    want();
    // A run may be cancelled just before its sandbox is recorded.
    if (!this.#read(runId)) void this.#turns.inTurn(runId, async () => want());
  }

  #want(runId: string, wanted: SandboxRecord["wanted"]): void {
    const record = this.#read(runId);
    if (!record) return;
    writeJson(this.#pathOf(runId), { ...record, wanted });
    this.#settle(runId);
  }

  #settle(runId: string, retryMs = FIRST_RETRY_MS): void {
    this.#turns
      .inTurn(runId, async () => {
        const { env = {}, wanted = "started", askedAt = 0 } = this.#read(runId) ?? {};
        if (wanted === "started") return;
        const sandbox = new DaytonaSandbox(runId, env);
        if (Date.now() - askedAt < MAY_APPEAR_MS && !(await sandbox.settled())) throw new Error("it may yet be made");
        await (wanted === "deleted" ? sandbox.delete() : sandbox.stop());
        rmSync(`${this.#pathOf(runId)}.ssh`, { force: true });
        const isDone = (wanted === "deleted" || wanted === "preserved") && this.#read(runId)?.wanted === wanted;
        if (isDone) rmSync(this.#pathOf(runId));
        else this.#noteProblem(runId, undefined);
      })
      .catch((error: unknown) => {
        this.#log(
          `Run ${runId}: its Daytona sandbox was not stopped or deleted, and that will be tried again: ${messageOf(error)}`,
        );
        this.#noteProblem(runId, messageOf(error));
        setTimeout(() => this.#settle(runId, Math.min(2 * retryMs, MAX_RETRY_MS)), retryMs).unref();
      });
  }

  #noteProblem(runId: string, problem: string | undefined): void {
    try {
      const record = this.#read(runId);
      if (record && record.problem !== problem) writeJson(this.#pathOf(runId), { ...record, problem });
    } catch {
      // The log has it too.
    }
  }

  #pathOf(runId: string): string {
    return join(this.#home.sandboxesDue, runId);
  }

  #read(runId: string): SandboxRecord | undefined {
    return readJson(this.#pathOf(runId));
  }
}
