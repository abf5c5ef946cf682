// The calls that fabro makes to Slack's Web API. None is retried here, since a retry could repeat a post.
import { type Environment, FabroError, MAX_IMAGE_FILE_BYTES, messageOf, type NewImage } from "@fabro/protocol";
import { checkImageSize, createFetch } from "@fabro/system";
import {
  type Logger,
  LogLevel,
  WebAPIPlatformError,
  WebAPIRateLimitedError,
  WebClient,
  type WebClientOptions,
} from "@slack/web-api";
import { apiUrlIn } from "./setup.ts";

const TIMEOUT_MS = 15_000;
const DOWNLOAD_TIMEOUT_MS = 60_000;

export interface SlackFile {
  name?: string;
  mimetype?: string;
  size?: number;
  url_private?: string;
}

/** A message as Slack delivers or lists it. */
export interface Received {
  ts: string;
  thread_ts?: string;
  user?: string;
  bot_id?: string;
  subtype?: string;
  text?: string;
  files?: SlackFile[];
  blocks?: { block_id?: string }[];
}

const silent = (): void => {};
/** The libraries' errors reach fabro as exceptions, and their logs could hold a token. */
export const NO_LOGGER: Logger = {
  debug: silent,
  info: silent,
  warn: silent,
  error: silent,
  setLevel: silent,
  setName: silent,
  getLevel: () => LogLevel.ERROR,
};

export function clientOptionsFor(env: Environment): WebClientOptions {
  return {
    slackApiUrl: apiUrlIn(env),
    fetch: createFetch(env) as WebClientOptions["fetch"],
    logger: NO_LOGGER,
    timeout: TIMEOUT_MS,
    retryConfig: { retries: 0 },
    rejectRateLimitedCalls: true,
  };
}

/** Slack's own name for a refusal, such as `not_in_channel`. */
export const refusalOf = (error: unknown): string | undefined =>
  error instanceof WebAPIPlatformError ? error.data.error : undefined;

export const describeFailure = (error: unknown): string =>
  refusalOf(error) ?? messageOf(error ?? "the connection closed");

export const retryAfterMs = (error: unknown): number | undefined =>
  error instanceof WebAPIRateLimitedError ? error.retryAfter * 1000 : undefined;

export class SlackApi {
  readonly #web: WebClient;
  readonly #env: Environment;
  /** By method, when Slack will take it again. */
  readonly #limitedUntil = new Map<string, number>();

  constructor(env: Environment) {
    this.#env = env;
    this.#web = new WebClient(env.FABRO_SLACK_BOT_TOKEN, clientOptionsFor(env));
  }

  async call<Result>(method: string, args: Record<string, unknown>): Promise<Result> {
    const waitMs = (this.#limitedUntil.get(method) ?? 0) - Date.now();
    if (waitMs > 0) throw new WebAPIRateLimitedError(waitMs / 1000);
    try {
      return (await this.#web.apiCall(method, args)) as Result;
    } catch (error) {
      this.#limitedUntil.set(method, Date.now() + (retryAfterMs(error) ?? 0));
      throw error;
    }
  }

  /** A thread's messages if `ts` is given, and else a channel's. Oldest first. */
  async messages(range: {
    channel: string;
    ts?: string;
    oldest?: string;
    latest?: string;
    inclusive?: boolean;
  }): Promise<Received[]> {
    const found: Received[] = [];
    let cursor: string | undefined;
    do {
      const page = await this.call<{ messages?: Received[]; response_metadata?: { next_cursor?: string } }>(
        range.ts ? "conversations.replies" : "conversations.history",
        { ...range, cursor, limit: 200 },
      );
      found.push(...(page.messages ?? []));
      cursor = page.response_metadata?.next_cursor || undefined;
    } while (cursor);
    return found.sort((a, b) => (a.ts < b.ts ? -1 : 1));
  }

  /** Throws a FabroError that is fit for the sender. */
  async image({ name = "image", mimetype = "", size = 0, url_private = "" }: SlackFile): Promise<NewImage> {
    const refuse = (cause: string): FabroError => new FabroError("invalid_request", `${name} ${cause}`);
    if (!mimetype.startsWith("image/")) throw refuse("is not an image. Paste text into the reply itself.");
    checkImageSize(name, size);
    // A file may be a link to another service, which must not get the token.
    const url = URL.canParse(url_private) ? new URL(url_private) : undefined;
    const isSlacks =
      url?.origin === new URL(apiUrlIn(this.#env)).origin || /^https:\/\/[\w.-]+\.slack\.com$/.test(url?.origin ?? "");
    if (!url || !isSlacks) throw refuse("is not stored in Slack. Upload the image itself.");
    try {
      const response = await createFetch(this.#env)(url, {
        headers: { authorization: `Bearer ${this.#env.FABRO_SLACK_BOT_TOKEN}` },
        signal: AbortSignal.timeout(DOWNLOAD_TIMEOUT_MS),
      });
      // Without its scope, a bot is sent to the page for signing in.
      if (!response.ok || response.headers.get("content-type")?.startsWith("text/html"))
        throw new Error(`Slack answered ${response.status}; the app needs the scope files:read`);
      const bytes = Buffer.from(await response.arrayBuffer()).subarray(0, MAX_IMAGE_FILE_BYTES + 1);
      return { name: name.slice(0, 255), base64: bytes.toString("base64") };
    } catch (error) {
      throw refuse(`could not be fetched (${messageOf(error)}). Send the reply again.`);
    }
  }
}
