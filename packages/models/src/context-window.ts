// Asks a provider for the context window of a model that no list has.
import type { Environment } from "@fabro/protocol";
import { fillAllFrom } from "@fabro/protocol";
import { createFetch } from "@fabro/system";
import { keyOf, type Provider } from "./providers.ts";

const MAX_WAIT_MS = 3000;
/** What Ollama gives a model on most machines, unless told otherwise. */
const OLLAMA_WINDOW = 4096;

type Json = Record<string, unknown>;

/** The fields of Anthropic, Gemini, OpenRouter and Ollama, vLLM, Groq, and LM Studio. */
const FIELDS = [
  "max_input_tokens",
  "inputTokenLimit",
  "context_length",
  "max_model_len",
  "context_window",
  "loaded_context_length",
];

function windowIn(model: Json | undefined): number | undefined {
  return FIELDS.map((field) => Number(model?.[field])).find((tokens) => tokens > 0);
}

/** Undefined if the provider does not say. Ollama tells only of a model that it has loaded, so ask after a request. */
export async function askForWindow(
  id: string,
  provider: Provider,
  model: string,
  env: Environment,
): Promise<number | undefined> {
  const { wire, baseUrl = "", cloud, isBearer } = provider;
  if (cloud) return undefined;
  const key = keyOf(provider, env) ?? "";
  const base = baseUrl.replace(/\/+$/, "");
  const root = base.replace(/\/v\d+\w*$/, "");
  const get = (url: string, auth: Environment = { authorization: `Bearer ${key}` }): Promise<Json | undefined> =>
    createFetch(env)(url, {
      headers: { ...(key && auth), "anthropic-version": "2023-06-01", ...fillAllFrom(env, provider.headers) },
      signal: AbortSignal.timeout(MAX_WAIT_MS),
    })
      .then((response) => response.json() as Promise<Json>)
      .catch(() => undefined);
  const entryIn = (list: unknown, field: string): Json | undefined =>
    Array.isArray(list) ? list.find((each) => [model, `${model}:latest`].includes(each?.[field])) : undefined;

  if (id === "ollama") {
    const loaded = await get(`${root}/api/ps`);
    return loaded?.models ? (windowIn(entryIn(loaded.models, "name")) ?? OLLAMA_WINDOW) : undefined;
  }
  if (wire === "gemini") return windowIn(await get(`${root}/v1beta/models/${model}`, { "x-goog-api-key": key }));
  if (wire === "anthropic")
    return windowIn(await get(`${root}/v1/models/${model}`, isBearer ? undefined : { "x-api-key": key }));
  return windowIn(entryIn((await get(`${/\/v\d/.test(base) ? base : `${base}/v1`}/models`))?.data, "id"));
}
