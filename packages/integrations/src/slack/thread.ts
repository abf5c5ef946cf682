import { setTimeout as delay } from "node:timers/promises";
import type { Client } from "@fabro/client";
import { messageOf } from "@fabro/protocol";
import PQueue from "p-queue";
import { Announcer } from "./announcer.ts";
import { describeFailure, type Received, refusalOf, retryAfterMs } from "./api.ts";
import { escaped } from "./messages.ts";
import { Outbox, type OutboxContext } from "./outbox.ts";
import type { People } from "./people.ts";
import { onReply, onTap } from "./replies.ts";
import { HEADER, type ThreadRecord } from "./thread-record.ts";

const FETCH_RETRY_MS = 1000;
/** Slack's rate limits are by the minute. */
const MAX_FETCH_WAIT_MS = 65_000;
/** Edits, deletions, joins and the like have other subtypes. */
const WRITTEN_BY_PERSON = [undefined, "file_share", "thread_broadcast", "me_message"];

export interface ThreadContext extends OutboxContext {
  client: Client;
  people: People;
  /** Read each time, so that taking someone off the list works at once. Throws if the settings are not valid. */
  allowedUsers(): string[];
  botId(): string | undefined;
  log(message: string): void;
}

/** The replies that Slack delivers meanwhile wait, since a later correction must not arrive before an earlier one. */
async function tryForAWhile<Result>(call: () => Promise<Result>): Promise<Result> {
  for (const giveUpAt = Date.now() + MAX_FETCH_WAIT_MS; ; ) {
    try {
      return await call();
    } catch (error) {
      const waitMs = retryAfterMs(error) ?? FETCH_RETRY_MS;
      if (refusalOf(error) !== undefined || Date.now() + waitMs > giveUpAt) throw error;
      await delay(waitMs);
    }
  }
}

/** One run's thread. Replies are handled in order, and never wait for what is being posted. */
export class Thread {
  readonly record: ThreadRecord;
  readonly context: ThreadContext;
  readonly outbox: Outbox;
  readonly #announcer = new Announcer(this);
  readonly #announcing = new PQueue({ concurrency: 1 });
  readonly #taps = new PQueue({ concurrency: 1 });
  readonly #incoming = new PQueue({ concurrency: 1 });

  constructor(record: ThreadRecord, context: ThreadContext) {
    this.record = record;
    this.context = context;
    this.outbox = new Outbox(record, context);
  }

  /** The run may have changed. */
  refresh(): void {
    if (this.#announcing.size === 0)
      this.#announcing.add(() => this.#announcer.catchUp()).catch((error: unknown) => this.#log(error));
  }

  /** Call before a steer is sent, so that its events find their reply even after a crash. */
  expectSteer(id: string, ts: string): void {
    this.record.steers[id] = ts;
    this.context.save(this.record);
  }

  receive(message: Received): void {
    this.#incoming.add(() => this.#handle(message)).catch((error: unknown) => this.#log(error));
  }

  /** Handles the replies that Slack has not delivered. `isFirst` is for the first time on a connection. */
  async fetchMissed(isFirst: boolean): Promise<void> {
    const { record, context } = this;
    const { channelId: channel, posted, fetchedTo } = record;
    if (!channel || !posted[HEADER]) return;
    const fetch = (): Promise<Received[]> => context.api.messages({ channel, ts: posted[HEADER], oldest: fetchedTo });
    const fetched = isFirst ? undefined : await fetch();
    await this.#incoming.add(async () => {
      const messages = fetched ?? (await tryForAWhile(fetch));
      for (const message of messages) await this.#handle(message);
      const newest = messages.at(-1)?.ts;
      if (!newest || newest <= (record.fetchedTo ?? "")) return;
      record.fetchedTo = newest;
      context.save(record);
    });
  }

  tap(tap: { user: string; key: string; value: string }): void {
    const handle = async (): Promise<void> => {
      if (!this.#isAllowed(tap.user)) return;
      await onTap(this, tap);
      this.outbox.flush();
    };
    this.#taps.add(handle).catch((error: unknown) => this.#tell(tap.user, messageOf(error)));
  }

  async #handle(message: Received): Promise<void> {
    const { ts, user, bot_id, subtype } = message;
    const { record } = this;
    if (!user || bot_id || !WRITTEN_BY_PERSON.includes(subtype) || record.handled.includes(ts)) return;
    if (this.#isAllowed(user)) await onReply(this, message);
    record.handled.push(ts);
    this.outbox.flush();
  }

  #isAllowed(user: string): boolean {
    const isAllowed = this.context.allowedUsers().includes(user);
    if (!isAllowed)
      this.#tell(
        user,
        `That was not sent to the run. Only those in its owner's allowed_users can steer it or answer, and your member id is ${user}.`,
      );
    return isAllowed;
  }

  /** Only that person sees it. */
  #tell(user: string, text: string): void {
    const { channelId: channel, posted } = this.record;
    this.context.api
      .call("chat.postEphemeral", { channel, user, thread_ts: posted[HEADER], text: escaped(text), parse: "none" })
      .catch((error: unknown) => this.#log(error));
  }

  #log(error: unknown): void {
    this.context.log(`run ${this.record.runId}: ${describeFailure(error)}`);
  }
}
