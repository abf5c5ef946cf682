import { setTimeout as delay } from "node:timers/promises";
import { shortId } from "@fabro/protocol";
import { deferred, untilAborted } from "@fabro/system";
import { describeFailure, refusalOf, retryAfterMs, type SlackApi } from "./api.ts";
import { type Message, noteOf } from "./messages.ts";
import { type Action, HEADER, type ThreadRecord } from "./thread-record.ts";

const [FIRST_RETRY_MS, MAX_RETRY_MS] = [500, 120_000];
/** Allows for a clock that differs from Slack's. */
const CLOCK_MARGIN_SECONDS = 600;
const MAX_DOUBT_MS = 20_000;
const REFUSED = " refused";
const CHANNEL_ID = /^[CGD][A-Z0-9]{6,}$/;
/** Refusals that may end, as when someone invites the bot. After any other, the action is given up. */
const MAY_END =
  /^(?:not_in_channel|channel_not_found|is_archived|invalid_auth|not_authed|token_\w+|account_inactive|rate_?limited|internal_error|fatal_error|service_unavailable|request_timeout)$/;
/** These let text mention people, and make Slack fetch the addresses in it. */
const AS_WRITTEN = { parse: "none", link_names: false };
const NO_PREVIEWS = { unfurl_links: false, unfurl_media: false };

export interface OutboxContext {
  api: SlackApi;
  save(record: ThreadRecord): void;
  defaultChannel(): string | undefined;
  channelIdOf(name: string): string | undefined;
  /** Undefined once a post has worked. */
  onPostingProblem(problem: string | undefined): void;
}

/** Carries out one thread's actions, each once, however often Slack fails or this process dies. */
export class Outbox {
  readonly #record: ThreadRecord;
  readonly #context: OutboxContext;
  #isSending = false;
  #progress = deferred<void>();
  #wake = new AbortController();

  constructor(record: ThreadRecord, context: OutboxContext) {
    this.#record = record;
    this.#context = context;
  }

  /** Marks a message and its buttons as this thread's. */
  blockIdOf(key: string): string {
    return `${this.#record.runId} ${key}`;
  }

  /** Does nothing if the message has been posted, or is about to be. */
  post(key: string, message: Message): void {
    const { outbox, posted } = this.#record;
    if (!posted[key] && !outbox.some((action) => action.kind === "post" && action.key === key))
      outbox.push({ kind: "post", key, message });
  }

  /** Only the newest version of a message is sent. */
  update(key: string, message: Message): void {
    const record = this.#record;
    const unsent = record.outbox.find((action) => action.kind === "post" && action.key === key && !action.mayBeSent);
    if (unsent) return void Object.assign(unsent, { message });
    record.outbox = record.outbox.filter((action) => action.kind !== "update" || action.key !== key);
    record.outbox.push({ kind: "update", key, message });
  }

  react(ts: string, name: string): void {
    this.#record.outbox.push({ kind: "react", ts, name });
  }

  /** Resolves once it is known whether the post that is under way has appeared, or else after a while. */
  async untilPostIsKnown(): Promise<void> {
    const action = this.#record.outbox.find((each) => each.kind === "post" && each.mayBeSent);
    const signal = AbortSignal.timeout(MAX_DOUBT_MS);
    while (action && this.#record.outbox.includes(action) && !signal.aborted)
      await untilAborted(this.#progress.promise, signal).catch(() => {});
  }

  /** Saves the record, and sends what is due in the background. */
  flush(): void {
    this.#context.save(this.#record);
    this.#wake.abort();
    if (!this.#isSending) void this.#sendAll();
  }

  async #sendAll(): Promise<void> {
    const record = this.#record;
    this.#isSending = true;
    let retryMs = FIRST_RETRY_MS;
    // A question goes before a reaction or an edit, and those need their message to exist.
    for (let action = this.#next(); action; action = this.#next()) {
      this.#wake = new AbortController();
      try {
        await this.#send(action);
        retryMs = FIRST_RETRY_MS;
      } catch (error) {
        const [refusal, limitMs] = [refusalOf(error), retryAfterMs(error)];
        if (action.kind === "post" && limitMs === undefined)
          this.#context.onPostingProblem(`Posting to ${record.channelName} failed: ${describeFailure(error)}`);
        if (refusal === undefined || MAY_END.test(refusal) || (action.kind === "post" && action.key === HEADER)) {
          await delay(limitMs ?? retryMs, undefined, { signal: this.#wake.signal }).catch(() => {});
          retryMs = Math.min(2 * retryMs, MAX_RETRY_MS);
          continue;
        }
        if (action.kind === "post" && !action.key.endsWith(REFUSED))
          this.post(
            action.key + REFUSED,
            noteOf(
              `Slack refused a message about this run (${refusal}). To see what it needs, run:`,
              `fabro attach ${shortId(record.runId)}`,
            ),
          );
      }
      record.outbox = record.outbox.filter((other) => other !== action);
      this.#context.save(record);
      this.#progress.resolve();
      this.#progress = deferred();
    }
    this.#isSending = false;
  }

  #next(): Action | undefined {
    const { outbox } = this.#record;
    return outbox.find(({ kind }) => kind === "post") ?? outbox.find(({ kind }) => kind === "react") ?? outbox[0];
  }

  async #send(action: Action): Promise<void> {
    const record = this.#record;
    const { api } = this.#context;
    const { channelId: channel, posted } = record;
    if (action.kind === "react") return api.call("reactions.add", { channel, timestamp: action.ts, name: action.name });
    const [first, ...others] = action.message.blocks;
    const content = {
      text: action.message.text,
      blocks: [{ ...first, block_id: this.blockIdOf(action.key) }, ...others],
      ...AS_WRITTEN,
    };
    if (action.kind === "update")
      return posted[action.key] ? api.call("chat.update", { channel, ts: posted[action.key], ...content }) : undefined;

    // The user may have corrected its name since the run began.
    if (record.isInDefaultChannel && !channel)
      record.channelName = this.#context.defaultChannel() ?? record.channelName;
    let sent = action.mayBeSent ? await this.#find(action.key) : undefined;
    if (!sent) {
      const wasInDoubt = action.mayBeSent;
      action.mayBeSent = true;
      this.#context.save(record);
      const where = { channel: channel ?? record.channelName, thread_ts: posted[HEADER] };
      sent = await api
        .call<{ channel: string; ts: string }>("chat.postMessage", { ...where, ...content, ...NO_PREVIEWS })
        .catch((error: unknown) => {
          if (retryAfterMs(error) !== undefined) action.mayBeSent = wasInDoubt;
          throw error;
        });
    }
    record.channelId = sent.channel;
    posted[action.key] = sent.ts;
    this.#context.onPostingProblem(undefined);
  }

  /** Only a channel's id can be searched, and the first post to a name is what tells it. */
  async #find(key: string): Promise<{ channel: string; ts: string } | undefined> {
    const { channelId, channelName, createdAt, posted } = this.#record;
    const channel = channelId ?? (CHANNEL_ID.test(channelName) ? channelName : this.#context.channelIdOf(channelName));
    if (!channel) return undefined;
    const oldest = `${Math.floor(Date.parse(createdAt) / 1000) - CLOCK_MARGIN_SECONDS}.000000`;
    // A bot that may not read the channel can still post there.
    const messages = await this.#context.api
      .messages({ channel, ts: posted[HEADER], oldest })
      .catch((error: unknown) => (refusalOf(error) ? [] : Promise.reject(error)));
    const found = messages.find(({ bot_id, blocks }) => bot_id && blocks?.[0]?.block_id === this.blockIdOf(key));
    return found && { channel, ts: found.ts };
  }
}
