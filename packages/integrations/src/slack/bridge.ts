import { rmSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import type { Client } from "@fabro/client";
import { DAY_MS } from "@fabro/format";
import { type Environment, msSince, type RunSummary, type SlackSettings } from "@fabro/protocol";
import { type Home, idsIn, readJson, writeJson } from "@fabro/system";
import { describeFailure, type Received, retryAfterMs, SlackApi } from "./api.ts";
import { People } from "./people.ts";
import type { SlackStatus } from "./setup.ts";
import { keepConnected } from "./socket.ts";
import { Thread, type ThreadContext } from "./thread.ts";
import { HEADER, type ThreadRecord } from "./thread-record.ts";

/** Slack may fail to deliver a reply even while the connection holds. */
const FETCH_EVERY_MS = 60_000;
const FETCH_RETRY_MS = 1000;
const KEEP_THREADS_MS = 30 * DAY_MS;
/** How the buttons of a thread are marked: the run, the message's key, and the row. */
const BUTTON_ROW = /^(\w{26}) (.+) \d+$/;

export interface SlackOptions {
  client: Client;
  files: Home["slack"];
  env: Environment;
  /** Undefined once the user has turned Slack off. */
  settings(): SlackSettings | undefined;
  log(message: string): void;
}

interface Payload {
  event?: Received & { type: string; channel: string };
  user?: { id: string };
  channel?: { id: string };
  actions?: { block_id?: string; value?: string }[];
}

/** Resolves once Slack is turned off. Rejects if the supervisor is lost. */
export function runSlack(options: SlackOptions): Promise<void> {
  return new Bridge(options).run();
}

class Bridge {
  readonly #options: SlackOptions;
  readonly #context: ThreadContext;
  readonly #threads = new Map<string, Thread>();
  /** The threads whose replies are to be fetched soon, because the last try failed. */
  readonly #behind = new Set<Thread>();
  #status: SlackStatus = { pid: process.pid, isConnected: false };
  #botId: string | undefined;

  constructor(options: SlackOptions) {
    const { client, files, env, log } = options;
    const api = new SlackApi(env);
    this.#options = options;
    this.#context = {
      client,
      api,
      log,
      people: new People(api),
      defaultChannel: () => this.#validSettings()?.default_channel,
      botId: () => this.#botId,
      allowedUsers: () => options.settings()?.allowed_users ?? [],
      save: (record) => writeJson(join(files.threads, record.runId), record),
      channelIdOf: (name) =>
        this.#all().find(({ record }) => record.channelName === name && record.channelId)?.record.channelId,
      onPostingProblem: (postingProblem) => this.#report({ postingProblem }),
    };
  }

  run(): Promise<void> {
    writeJson(this.#options.files.status, this.#status);
    this.#load();
    const connecting = keepConnected(this.#options.env, {
      onEnvelope: (type, payload) => this.#onEnvelope(type, payload as Payload),
      onConnected: () => this.#onConnected(),
      onLost: (connectionProblem) => this.#report({ isConnected: false, connectionProblem }),
    });
    return Promise.race([connecting, this.#followRuns(), this.#fetchNowAndThen()]);
  }

  #all(): Thread[] {
    return [...this.#threads.values()];
  }

  /** A thread whose run ended longer ago still takes the replies that Slack delivers. */
  #recent(): Thread[] {
    const recent = this.#all().filter(({ record }) => !record.endedAt || msSince(record.endedAt) < DAY_MS);
    return recent.sort((a, b) => (b.record.endedAt ?? "Z").localeCompare(a.record.endedAt ?? "Z"));
  }

  #load(): void {
    const { files, log } = this.#options;
    for (const id of idsIn(files.threads)) {
      const path = join(files.threads, id);
      try {
        const record = readJson<ThreadRecord>(path) as ThreadRecord;
        if (record.endedAt && msSince(record.endedAt) > KEEP_THREADS_MS) rmSync(path);
        else this.#threads.set(id, new Thread(record, this.#context));
      } catch (error) {
        log(`${path} cannot be read: ${describeFailure(error)}`);
      }
    }
    for (const thread of this.#recent()) {
      if (thread.record.outbox.length > 0) thread.outbox.flush();
      if (!thread.record.endedAt) thread.refresh();
    }
  }

  async #followRuns(): Promise<void> {
    const seen = new Map<string, RunSummary>();
    for await (const fleet of this.#options.client.fleet({ endedSince: new Date(Date.now() - DAY_MS) })) {
      for (const id of seen.keys()) if (!fleet.has(id) && seen.delete(id)) this.#threads.get(id)?.refresh();
      for (const [id, run] of fleet) {
        if (!run.slack_channel || run.status.kind === "submitted" || seen.get(id) === run) continue;
        seen.set(id, run);
        if (!this.#threads.has(id) && this.#isOff()) return;
        const thread = this.#threads.get(id) ?? this.#open(run, run.slack_channel);
        if (!thread.record.endedAt || thread.record.endedAt !== run.end_time) thread.refresh();
      }
    }
  }

  #open({ run_id: runId, created_at: createdAt }: RunSummary, channelName: string): Thread {
    const record = {
      runId,
      channelName,
      createdAt,
      isInDefaultChannel: channelName === this.#context.defaultChannel(),
      seq: 0,
      outbox: [],
      posted: {},
      questions: {},
      steers: {},
      handled: [],
    };
    const thread = new Thread(record, this.#context);
    this.#threads.set(runId, thread);
    return thread;
  }

  /** While the file is not valid, Slack stays on. */
  #validSettings(): Partial<SlackSettings> | undefined {
    try {
      return this.#options.settings();
    } catch {
      return {};
    }
  }

  #isOff(): boolean {
    return this.#validSettings() === undefined;
  }

  #onConnected(): void {
    const { api, people, allowedUsers } = this.#context;
    this.#report({ isConnected: true, connectionProblem: undefined });
    const learn = async (): Promise<void> => {
      this.#botId ??= (await api.call<{ user_id: string }>("auth.test", {})).user_id;
      await people.learn(allowedUsers());
    };
    learn().catch(() => {});
    for (const thread of this.#recent()) void this.#fetch(thread, true);
  }

  /** Resolves with how long Slack wants to be left alone. */
  #fetch(thread: Thread, isFirst: boolean): Promise<number> {
    this.#behind.delete(thread);
    return thread.fetchMissed(isFirst).then(
      () => 0,
      (error: unknown) => {
        if (isFirst || retryAfterMs(error) !== undefined) this.#behind.add(thread);
        return retryAfterMs(error) ?? 0;
      },
    );
  }

  async #fetchNowAndThen(): Promise<void> {
    for (let lastPassAt = Date.now(); ; await delay(FETCH_RETRY_MS)) {
      const isDue = Date.now() - lastPassAt > FETCH_EVERY_MS;
      if (isDue && this.#isOff()) return;
      const live = isDue ? this.#all().filter(({ record }) => !record.endedAt) : [];
      for (const thread of live) thread.refresh();
      for (const thread of new Set([...this.#behind, ...live])) await delay(await this.#fetch(thread, false));
      if (isDue) lastPassAt = Date.now();
    }
  }

  #onEnvelope(type: string, { event, user, channel, actions }: Payload = {}): void {
    if (type === "events_api" && event?.type === "message" && event.thread_ts) {
      const isIts = ({ record }: Thread): boolean =>
        record.channelId === event.channel && record.posted[HEADER] === event.thread_ts;
      return this.#all().find(isIts)?.receive(event);
    }
    const [, runId = "", key = ""] = BUTTON_ROW.exec(actions?.[0]?.block_id ?? "") ?? [];
    const thread = this.#threads.get(runId);
    if (type === "interactive" && user && thread && thread.record.channelId === channel?.id)
      thread.tap({ user: user.id, key, value: actions?.[0]?.value ?? "" });
  }

  #report(changes: Partial<SlackStatus>): void {
    const status = { ...this.#status, ...changes };
    if (JSON.stringify(status) === JSON.stringify(this.#status)) return;
    const problem = changes.connectionProblem ?? changes.postingProblem;
    if (problem) this.#options.log(problem);
    this.#status = status;
    writeJson(this.#options.files.status, status);
  }
}
