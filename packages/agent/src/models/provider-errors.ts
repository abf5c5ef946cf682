import { APICallError } from "@ai-sdk/provider";
import { excerpt } from "@fabro/protocol/text";
import { ModelError } from "./model.ts";

export interface Endpoint {
  provider: string;
  url: string;
  keyVariable: string;
}

function retryAfterMs(header: string | undefined): number | undefined {
  if (!header) return undefined;
  const ms = /^[\d.]+$/.test(header) ? Number(header) * 1000 : Date.parse(header) - Date.now();
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}

/** The innermost message: the SDK wraps a broken connection in "Failed to process successful response". */
function detailOf(error: unknown): string {
  if (error instanceof AggregateError && error.errors.length > 0) return detailOf(error.errors[0]);
  if (error instanceof Error && error.cause) return detailOf(error.cause);
  const hasMessage = typeof error === "object" && error !== null && "message" in error;
  return excerpt(String(hasMessage ? error.message : error), 500).replace(/\.$/, "");
}

export function toModelError(cause: unknown, { provider, url, keyVariable }: Endpoint): ModelError {
  const response = APICallError.isInstance(cause) ? cause : undefined;
  const status = response?.statusCode ?? 200;
  const detail = detailOf(cause);
  const { origin } = new URL(url);
  if (status < 300) {
    return new ModelError(`The request to ${provider} at ${origin} failed: ${detail}.`, "transient_infra", { cause });
  }
  if (status === 401 || status === 403) {
    const message = `${provider} refused the key (HTTP ${status}: ${detail}). Check ${keyVariable}.`;
    return new ModelError(message, "deterministic", { cause });
  }
  const message = `${provider} at ${origin} answered HTTP ${status}: ${detail}.`;
  if (status === 408 || status === 409 || status === 429 || status >= 500) {
    const wait = retryAfterMs(response?.responseHeaders?.["retry-after"]);
    return new ModelError(message, "transient_infra", { cause, retryAfterMs: wait });
  }
  const isBudget =
    status === 402 || status === 413 || /prompt is too long|credit balance|context (length|window)/i.test(detail);
  return new ModelError(message, isBudget ? "budget_exhausted" : "deterministic", { cause });
}
