import { isSameModel, type ModelChoice } from "@fabro/models";
import { ModelError } from "@fabro/models/client";
import { compactAfterOverflow, mayBeTooLong } from "../conversation/compaction.ts";
import type { Session } from "../session.ts";
import { currentModel } from "./ask-model.ts";
import { hideRefusedImages } from "./request-images.ts";

const MAX_RETRIES = 3;
const FIRST_RETRY_MS = 1000;
const MAX_RETRY_MS = 60_000;
const FIRST_WAIT_MS = 2000;
const MAX_WAIT_MS = 5 * 60_000;
const MAX_OUTAGE_MS = 12 * 3_600_000;

const jittered = (ms: number): number => Math.round(ms * (0.75 + Math.random() / 2));

/** Moves on to the next of the session's models, and says whether there was one. */
export function failOver(session: Session, error: string, is_outage?: boolean): boolean {
  const from = currentModel(session);
  const to = session.chain[session.chain.findIndex((choice) => isSameModel(choice, from)) + 1];
  if (!to) return false;
  const properties = {
    from_provider: from.provider,
    from_model: from.model,
    to_provider: to.provider,
    to_model: to.model,
    error,
    is_outage,
  };
  session.reporter.emit({ event: "agent.failover", properties });
  return true;
}

/** Recovers from a failed request by a compaction, a retry, the next model or a long wait. Throws if none applies. */
export async function recoverFrom(session: Session, error: unknown): Promise<void> {
  if (!(error instanceof ModelError)) throw error;
  if (hideRefusedImages(session, error)) return;
  if (error.kind === "too_long" || (await mayBeTooLong(session, error))) return compactAfterOverflow(session, error);
  const { reporter, visit, conversation } = session;
  const { retries, outage, fallback, earlierModelMayRecover } = conversation.retryState;
  // The user must fix a refusal of the model that they chose. A fallback that is refused is just skipped.
  if (error.kind === "refused" && !fallback) throw error;
  const about = { ...currentModel(session), error: error.message, visit };

  const retryMs = error.retryAfterMs ?? jittered(FIRST_RETRY_MS * 2 ** retries);
  // In an outage each model gets one try a round, and a spent quota does not come back in seconds.
  const isRetriable = error.kind === "transient" || error.kind === "unreliable";
  if (!outage && isRetriable && retries < MAX_RETRIES && retryMs <= MAX_RETRY_MS)
    return reporter.emit({
      event: "agent.llm.retry",
      properties: { ...about, attempt: retries, delay_secs: retryMs / 1000 },
    });
  const isUnknownAddress = error.unreached !== undefined && !session.reached.has(error.unreached);
  const isOutage = (error.kind === "transient" || error.kind === "quota") && !isUnknownAddress;
  if (failOver(session, error.message, isOutage)) return;
  if (!isOutage && !earlierModelMayRecover) {
    const advice = " This run has never reached that address. Check the base URL and your network.";
    throw isUnknownAddress ? new ModelError(error.message + advice, error.kind) : error;
  }
  // With fallbacks, limit Retry-After: another provider may recover sooner than this one.
  waitForProvider(session, currentModel(session), error, session.chain.length > 1 ? MAX_WAIT_MS : MAX_OUTAGE_MS);
}

/** Schedules the next try during an outage. Throws once the outage has lasted MAX_OUTAGE_MS. */
export function waitForProvider(
  { reporter, visit, conversation }: Pick<Session, "reporter" | "visit" | "conversation">,
  choice: ModelChoice,
  error: ModelError,
  maxRetryAfterMs = MAX_OUTAGE_MS,
): void {
  const about = { ...choice, error: error.message, visit };
  const { waits = 0, waitedMs = 0 } = conversation.retryState.outage ?? {};
  const advice = "The provider has been unavailable for 12 hours. To try again, resume the run with `fabro resume`.";
  if (waitedMs >= MAX_OUTAGE_MS) throw new ModelError(`${error.message} ${advice}`, error.kind);
  const backoffMs = jittered(Math.min(FIRST_WAIT_MS * 2 ** waits, MAX_WAIT_MS));
  const askedMs = Math.min(error.retryAfterMs ?? 0, maxRetryAfterMs);
  const waitMs = Math.min(Math.max(backoffMs, askedMs), MAX_OUTAGE_MS - waitedMs);
  const next_try_at = new Date(Date.now() + waitMs).toISOString();
  reporter.emit({
    event: "agent.llm.waiting",
    properties: { ...about, attempt: waits, delay_secs: waitMs / 1000, next_try_at },
  });
}
