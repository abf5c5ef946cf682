import { APICallError } from "@ai-sdk/provider";
import { excerpt } from "@fabro/protocol";
import { ModelError } from "../model.ts";

export interface Endpoint {
  provider: string;
  origin: string;
  keyVariables: readonly string[];
  hasResponded: boolean;
  /** Set if the model is known to be retired, which would explain a refusal. */
  retirement?: string;
}

// Providers use different statuses and codes for these errors, so they are recognised by their text.
const TOO_LONG =
  /context[ _](?:length|window|limit|size)|prompt (?:is )?too long|exceeds max length|input token count.*exceeds|exceeded model token limit|request_too_large|(?:input|request|prompt) is too (?:long|large)|maximum (?:allowed )?(?:input|prompt) (?:length|tokens)|too many (?:input |total text )?(?:tokens|bytes)|reduce the length|range of input length|longer than the (?:model|maximum)/i;
/** With status 429: one request is over the account's whole limit for a minute, so no wait would help. */
const OVER_RATE_LIMIT = /request too large/i;
const POLICY =
  /\b(?:cyber|bio|content|usage)[ _]polic|\bpolicy_violation|content_filter|requires moderation|was flagged/i;
/** Bedrock says "Too many tokens" of its rate limit too. */
const THROTTLED = /please wait|throttl/i;
const QUOTA =
  /insufficient[ _](?:quota|balance|credits)|credit balance|credits are depleted|billing_error|exceeded_current_quota|usage[ _]limit|spend(?:ing)? (?:limit|cap)|PerDay/i;
const BAD_KEY = /API_KEY_INVALID|API key (?:not valid|expired)/i;
/** A connection that was made, and then lost before any response. */
const LOST_CONNECTION = /socket hang up|read ECONNRESET|went silent/;

function retryAfterMs({ responseHeaders: headers = {}, responseBody = "" }: APICallError): number | undefined {
  // Gemini puts the delay in the body.
  const said = headers["retry-after"] ?? /"retryDelay":\s*"([\d.]+)s"/.exec(responseBody)?.[1];
  const ms = Number(
    headers["retry-after-ms"] ??
      (/^[\d.]+$/.test(said ?? "") ? Number(said) * 1000 : Date.parse(said ?? "") - Date.now()),
  );
  return Number.isNaN(ms) ? undefined : Math.max(0, ms);
}

/** The innermost message: the SDK wraps a broken connection in "Failed to process successful response". */
function detailOf(error: unknown): string {
  if (error instanceof AggregateError && error.errors.length > 0) return detailOf(error.errors[0]);
  if (error instanceof Error && error.cause) return detailOf(error.cause);
  const hasMessage = typeof error === "object" && error !== null && "message" in error;
  return excerpt(String(hasMessage ? error.message : error), 500).replace(/\.$/, "");
}

/** An error inside a stream may carry the status that it would have had. */
function statusIn(error: unknown): number {
  const { statusCode, code, type } = Object(error) as { statusCode?: unknown; code?: unknown; type?: unknown };
  const status = [statusCode, code].find((value) => typeof value === "number" && value >= 200 && value < 600);
  return Number(status ?? (type === "invalid_request_error" ? 400 : 200));
}

/** Classifies an external agent's failure, for which there is only a message and perhaps an HTTP status. */
export function kindOfFailure(said: string, status = 0): ModelError["kind"] {
  if (status === 402 || QUOTA.test(said) || /quota/i.test(said)) return "quota";
  return status === 429 || status >= 500 || /rate.?limit|overloaded/i.test(said) ? "transient" : "refused";
}

export function toModelError(
  cause: unknown,
  { provider, origin, keyVariables, hasResponded, retirement }: Endpoint,
): ModelError {
  const response = APICallError.isInstance(cause) ? cause : undefined;
  const status = statusIn(cause);
  const detail = detailOf(cause);
  const said = `${detail} ${Object(cause).code ?? ""} ${response?.responseBody?.slice(0, 8192) ?? ""}`;
  const options = {
    cause,
    status,
    retryAfterMs: response && retryAfterMs(response),
    unreached: hasResponded ? undefined : origin,
  };
  const message =
    status < 300
      ? `The request to ${provider} at ${origin} failed: ${detail}.`
      : `${provider} at ${origin} answered HTTP ${status}: ${detail}.`;
  if (status === 402 || QUOTA.test(said)) return new ModelError(message, "quota", options);
  if (status === 413 || ((status === 429 ? OVER_RATE_LIMIT : TOO_LONG).test(said) && !THROTTLED.test(said)))
    return new ModelError(message, "too_long", options);
  // OpenAI reports this inside a stream, where the SDK takes it for a server error. OpenRouter uses status 403.
  if (POLICY.test(said) && status !== 429) {
    const refusal = `${provider} refused the request under its content policy: ${detail}.`;
    return new ModelError(refusal, "refused", { ...options, status: 403, wasAccepted: status < 300 || status >= 500 });
  }
  if (retirement && (status === 400 || status === 404))
    return new ModelError(`${message} ${retirement}`, "refused", options);
  if (status === 401 || status === 403 || BAD_KEY.test(said))
    return new ModelError(
      `${provider} refused the key (HTTP ${status}: ${detail}). Check ${keyVariables.join(" or ") || "your account's access to this model"}.`,
      "refused",
      options,
    );
  return new ModelError(
    message,
    status < 300 || status >= 500 || [408, 409, 429].includes(status) ? "transient" : "refused",
    { ...options, wasAccepted: status < 300 && (hasResponded || LOST_CONNECTION.test(detail)) },
  );
}
