import type { ChildProcess } from "node:child_process";
import { isDeepStrictEqual } from "node:util";
import { type Environment, messageOf, slackEnvironmentIn } from "@fabro/protocol";
import { type Home, readJson, writeJson } from "@fabro/system";
import type { StartOwn } from "../own-processes.ts";

const [FIRST_RESTART_MS, MAX_RESTART_MS] = [200, 60_000];

/** Keeps the process that talks to Slack running. Being a process of its own, nothing that Slack does can hold up a run. */
export class SlackProcess {
  readonly #home: Home;
  readonly #start: StartOwn;
  readonly #log: (message: string) => void;
  #child: ChildProcess | undefined;
  #timer: NodeJS.Timeout | undefined;
  #restartMs = FIRST_RESTART_MS;

  constructor(home: Home, start: StartOwn, log: (message: string) => void) {
    this.#home = home;
    this.#start = start;
    this.#log = log;
  }

  /** Keeps the tokens in `env` if there are none yet. Only with `replaces` do they take the place of others, since a run's may be stale. */
  connect(env: Environment = {}, { replaces = false } = {}): void {
    try {
      const stored = readJson<Environment>(this.#home.slack.env);
      const given = replaces || !stored ? slackEnvironmentIn(env) : undefined;
      if (given && !isDeepStrictEqual(given, stored)) {
        writeJson(this.#home.slack.env, given);
        this.close();
      }
      if (!this.#child && (given ?? stored)) this.#launch(given ?? stored ?? {});
    } catch (error) {
      this.#log(`Slack was not started: ${messageOf(error)}`);
    }
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#child?.stdin?.end();
    this.#child = undefined;
  }

  #launch({ NODE_EXTRA_CA_CERTS }: Environment): void {
    clearTimeout(this.#timer);
    const startedAt = performance.now();
    const child = this.#start("__slack", NODE_EXTRA_CA_CERTS ? { NODE_EXTRA_CA_CERTS } : {});
    this.#child = child;
    child.stdout?.resume();
    child.once("close", (code) => {
      if (this.#child !== child) return;
      this.#child = undefined;
      // It exits with 0 if the settings have turned Slack off.
      if (code === 0) return;
      const hadSettled = performance.now() - startedAt > MAX_RESTART_MS;
      this.#restartMs = hadSettled ? FIRST_RESTART_MS : Math.min(2 * this.#restartMs, MAX_RESTART_MS);
      this.#timer = setTimeout(() => this.connect(), this.#restartMs).unref();
    });
  }
}
