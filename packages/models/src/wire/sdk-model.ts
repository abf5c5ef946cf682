import type {
  LanguageModelV3,
  LanguageModelV3Prompt,
  LanguageModelV3StreamPart,
  SharedV3ProviderOptions,
} from "@ai-sdk/provider";
import { type Environment, fillAllFrom, tokensOfImage } from "@fabro/protocol";
import { createFetch, untilAborted } from "@fabro/system";
import type { ModelChoice } from "../catalog.ts";
import { forgetAccount } from "../clouds/credentials.ts";
import { SDK_BASE_URL, toCloudRequest } from "../clouds/requests.ts";
import { CHARACTERS_PER_TOKEN, type Model, ModelError, type ModelRequest, type Reply } from "../model.ts";
import { type Capabilities, retirementOf } from "../model-table.ts";
import { keyOf, type Provider } from "../providers.ts";
import { imagesIn, type Turn } from "../turns.ts";
import { toModelError } from "./provider-errors.ts";
import { replyBody } from "./reply-body.ts";
import { type PromptFormat, type ReplyWriter, toSdkPrompt } from "./sdk-prompt.ts";
import { collectReply, type UsageReader } from "./sdk-stream.ts";

export interface Target {
  choice: ModelChoice;
  provider: Provider;
  /** The name that the provider knows the model by. */
  modelId: string;
  /** Undefined for a model that is in no list. */
  capabilities?: Capabilities;
  env: Environment;
  speed?: string;
}

export interface Connection extends Target {
  options: { baseURL: string; apiKey: string; headers: Environment; fetch: typeof fetch };
}

/** What differs between wire formats. */
export interface Adapter extends Pick<PromptFormat, "takesImagesInResults"> {
  /** Completes a base URL that was given without its version. */
  versioned(url: string): string;
  client(connection: Connection): LanguageModelV3;
  options(connection: Connection, request: ModelRequest): SharedV3ProviderOptions;
  /** The limit on a reply's tokens, where the format requires one. */
  longestReply?(connection: Connection): number | undefined;
  finishPrompt?(connection: Connection, prompt: LanguageModelV3Prompt): LanguageModelV3Prompt;
  /** Corrects whole lines of the response before the SDK reads them. */
  repairLines?(lines: string): string;
  writeReply?(connection: Connection): ReplyWriter;
  /** The provider's count so far, if this raw chunk has one. */
  usageIn?: UsageReader;
  /** Transforms the SDK's stream. It also receives the raw chunks, and must pass on those that `usageIn` reads. */
  readStream?(stream: AsyncIterable<LanguageModelV3StreamPart>): AsyncIterable<LanguageModelV3StreamPart>;
  /** Adjusts later `options` to avoid this error. Returns true if the request should be retried at once. */
  adaptToError?(connection: Connection, message: string): boolean;
}

export function withVersion(version: string): Adapter["versioned"] {
  return (url) => (/\/v\d+\w*$/.test(url) ? url : `${url}/${version}`);
}

function fetchFor({ repairLines }: Adapter, { env }: Target): typeof fetch {
  return createFetch(env, {
    silenceMs: Number(env.FABRO_MODEL_SILENCE_MS) || undefined,
    bodyOf: (incoming, signal) => replyBody(incoming, signal, repairLines),
  });
}

/** An image costs by its pixels, and far less than its Base64 would as text. */
function estimateTokens(body: string, turns: readonly Turn[]): number {
  const images = turns.flatMap(imagesIn).filter(({ base64 }) => base64);
  const characters = images.reduce((left, { base64 = "" }) => left - base64.length, body.length);
  return images.reduce((sum, image) => sum + tokensOfImage(image), Math.ceil(characters / CHARACTERS_PER_TOKEN));
}

export function sdkModel(adapter: Adapter, target: Target, send: typeof fetch = fetchFor(adapter, target)): Model {
  const { choice, provider, env } = target;
  const { maxOutput } = provider.models[choice.model] ?? {};
  const baseURL = provider.cloud ? SDK_BASE_URL : adapter.versioned((provider.baseUrl ?? "").replace(/\/+$/, ""));
  const fixed = { baseURL, apiKey: keyOf(provider, env) ?? "", headers: fillAllFrom(env, provider.headers) };

  const reply = async (request: ModelRequest, hasNewCredentials = false): Promise<Reply> => {
    let hasResponded = false;
    let { origin } = new URL(baseURL);
    const observedFetch: typeof fetch = async (given, init = {}) => {
      const args = provider.cloud
        ? await toCloudRequest(target, String(given), init)
        : ([String(given), init] as const);
      ({ origin } = new URL(args[0]));
      request.signal.throwIfAborted();
      request.onSend?.(estimateTokens(String(args[1]?.body ?? ""), request.turns));
      const response = await send(...args);
      // A mistyped base URL, or a captive portal: either way the provider was not reached.
      if (response.ok && response.headers.get("content-type")?.startsWith("text/html")) {
        await response.body?.cancel();
        throw new Error("a web page came back instead of a model's reply");
      }
      hasResponded = true;
      request.onResponse(origin);
      return response;
    };
    const connection = { ...target, options: { ...fixed, fetch: observedFetch } };
    const prompt = toSdkPrompt(request.system, request.turns, choice, {
      write: adapter.writeReply?.(connection),
      takesImagesInResults: adapter.takesImagesInResults,
    });
    try {
      const { stream } = await adapter.client(connection).doStream({
        prompt: adapter.finishPrompt?.(connection, prompt) ?? prompt,
        // OpenAI would otherwise make the schemas strict, and with that every parameter required.
        tools: request.tools.map((tool) => ({
          type: "function",
          ...tool,
          strict: provider.wire === "openai" ? false : undefined,
        })),
        maxOutputTokens: request.maxTokens ?? maxOutput ?? adapter.longestReply?.(connection),
        abortSignal: request.signal,
        includeRawChunks: (adapter.readStream ?? adapter.usageIn) !== undefined,
        providerOptions: adapter.options(connection, request),
      });
      return await collectReply(adapter.readStream?.(stream) ?? stream, request, adapter.usageIn);
    } catch (cause) {
      if (cause instanceof ModelError) throw cause;
      const error = toModelError(cause, {
        provider: provider.cloud ?? choice.provider,
        origin,
        keyVariables: provider.cloud && fixed.apiKey === "" ? [] : provider.keyVariables,
        hasResponded,
        retirement: retirementOf(choice.model),
      });
      // Temporary credentials can be revoked, or replaced by a new login, before their time is up.
      const isUnauthorized = provider.cloud && (error.status === 401 || error.status === 403);
      if (isUnauthorized && !hasNewCredentials && forgetAccount(provider)) return reply(request, true);
      if (adapter.adaptToError?.(connection, error.message)) return reply(request);
      throw error;
    }
  };
  return { reply: (request) => untilAborted(reply(request), request.signal) };
}
