import { createHash } from "node:crypto";
import { firstBytes, type Graph, type GraphNode, isContainer, lastBytes, type StageResult } from "@fabro/protocol";
import type { AttemptResult } from "../results.ts";
import type { StageContext } from "../run-context.ts";
import { keysAfter } from "../state/context.ts";
import { chooseRoute } from "./choose-route.ts";

const MAX_DELAY_MS = 60_000;
const POLICIES = {
  none: { attempts: 1, firstMs: 0, factor: 1 },
  standard: { attempts: 5, firstMs: 5000, factor: 2 },
  aggressive: { attempts: 5, firstMs: 500, factor: 2 },
  linear: { attempts: 3, firstMs: 500, factor: 1 },
  patient: { attempts: 3, firstMs: 2000, factor: 3 },
};

export function retryPolicyOf({ attrs }: GraphNode, owner: Graph): (typeof POLICIES)["none"] {
  if (attrs.retry_policy) return POLICIES[attrs.retry_policy];
  return { ...POLICIES.standard, attempts: (attrs.max_retries ?? owner.attrs.default_max_retries ?? 0) + 1 };
}

export function retryDelayMs(node: GraphNode, owner: Graph, failedAttempt: number): number {
  const { firstMs, factor } = retryPolicyOf(node, owner);
  return Math.round(Math.min(firstMs * factor ** (failedAttempt - 1), MAX_DELAY_MS) * (0.5 + Math.random()));
}

/** The policy for a failure that no condition, label or suggestion routes. */
export function policyOf(
  { attrs }: GraphNode,
  owner: Graph,
  wasExhausted: boolean,
): NonNullable<GraphNode["attrs"]["on_retries_exhausted"]> {
  const exhausted = wasExhausted ? (attrs.on_retries_exhausted ?? owner.attrs.on_retries_exhausted) : undefined;
  return (
    exhausted ?? attrs.on_failure ?? (attrs.auto_status ? "succeed" : undefined) ?? owner.attrs.on_failure ?? "route"
  );
}

/** Equal for failures that differ only in numbers, ids and spacing. A hash stands in for the truncated text. */
function signatureOf(nodeId: string, failureClass: string, reason: string): string {
  const normal = reason
    .toLowerCase()
    .replace(/\b[0-9a-f]{7,64}\b/g, "<hex>")
    .replace(/\d+/g, "<n>")
    .replace(/\s+/g, " ")
    .trim();
  const shown = firstBytes(normal, 240) || "unknown";
  const rest = shown.length < normal.length ? `#${createHash("sha256").update(normal).digest("hex").slice(0, 12)}` : "";
  return `${nodeId}|${failureClass}|${shown}${rest}`;
}

/** The result of a stage's last attempt, after applying `allow_partial` and `on_failure`. */
export function settle({ run, lane, node, progress }: StageContext, { retry, ...result }: AttemptResult): StageResult {
  const { failure, ...unfailed } = result;
  if (!failure || result.no_verdict || node.kind === "conditional") return result;
  const promoted = (status: StageResult["status"]): StageResult => ({
    ...unfailed,
    status,
    notes: `Counted as ${status}, after: ${failure.message}`,
  });
  if (retry === "asked" && node.attrs.allow_partial) return promoted("partially_succeeded");

  const policy = policyOf(node, run.graph.ownerOf(node.id), retry !== undefined);
  if (policy === "succeed" || policy === "partially_succeed") {
    const context = new Map([...lane.context, ...keysAfter(lane, progress, result)]);
    const route = chooseRoute(node, run.graph.outgoing(node.id), result, context);
    if (!route || route.reason === "unconditional")
      return promoted(policy === "succeed" ? "succeeded" : "partially_succeeded");
  }
  // Containers and fan-ins get no signature: the failed stages that they summarize were already counted.
  const isCounted = !isContainer(node.kind) && node.kind !== "parallel.fan_in";
  const reason = `${failure.message} ${lastBytes(progress.command?.output ?? "", 4096)}`;
  const failure_signature = isCounted ? signatureOf(node.id, failure.failure_class, reason) : undefined;
  return { ...result, failure: { ...failure, failure_signature }, ends_route: policy === "exit" || undefined };
}
