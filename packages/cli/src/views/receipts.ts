import { DROP_REASONS, nameOf } from "@fabro/format";
import type { ActiveStage, Remembered, RunSummary, SteeringStatus, SteerKind, SteerReceipt } from "@fabro/protocol";
import { describeImage, excerpt, isContainer, selectorMatches } from "@fabro/protocol";

export interface Sent {
  kind: SteerKind;
  stage: string | undefined;
}

function whyQueued(kind: SteerKind, { status, active_stages }: SteeringStatus, stage: string | undefined): string {
  const isTarget = ({ stage_id, handler_type }: ActiveStage): boolean =>
    stage === undefined ? handler_type === "agent" : selectorMatches(stage, stage_id);
  const targets = active_stages.filter(isTarget);
  const tools = [...new Set(targets.flatMap((active) => active.tools))].join(", ");
  const who = targets.map(({ stage_id }) => stage_id).join(", ") || "the agent";
  if (status.kind === "paused") return `queued for ${who}; it waits for the run to be unpaused`;
  if (kind === "follow_up") return `queued for ${who}; it waits until the agent would finish its stage`;
  if (kind === "interrupt") return `queued for ${who}; interrupting ${tools || "its reply"}`;
  if (status.kind === "blocked") return `queued for ${who}; it waits for the open question to be answered`;
  if (targets.some(({ retrying }) => retrying))
    return `queued for ${who}; it waits for the model request to be tried again`;
  return `queued for ${who}; it waits for ${tools ? `the running tools (${tools})` : "the model's reply"} to finish`;
}

function whyBuffered(sent: Sent, { status, active_stages, ahead }: SteeringStatus): string {
  const running = active_stages
    .filter(({ handler_type }) => !isContainer(handler_type))
    .slice(0, 3)
    .map(({ stage_id, handler_type }) => `${stage_id} is a ${handler_type} stage`)
    .join(", ");
  const why = running ? ` (${running})` : ` (the run is ${status.kind})`;
  const parts = [sent.stage === undefined ? `for the next agent stage${why}` : `until ${sent.stage} runs`];
  if (sent.kind === "interrupt") parts.push("the interrupt had nothing to stop");
  const mayFollow = ahead.some(({ node_id, handler_type }) =>
    sent.stage === undefined
      ? handler_type === "agent"
      : sent.stage === node_id || sent.stage.startsWith(`${node_id}@`),
  );
  const isAgentStarting =
    active_stages.some(({ handler_type }) => handler_type === "agent") && sent.stage === undefined;
  if (!mayFollow && !isAgentStarting) {
    parts.push(
      `${sent.stage === undefined ? "no agent stage may follow" : "that stage is not ahead"}, so it may be dropped`,
    );
  }
  return parts.join("; ");
}

/** One line on a steer's status. `steering` is needed only for a steer that still waits. */
export function describeReceipt(run: RunSummary, receipt: SteerReceipt, sent: Sent, steering?: SteeringStatus): string {
  const images = receipt.images ? `, with ${receipt.images.map(describeImage).join(", ")},` : "";
  const lead = `Steer ${receipt.steer_id}${images} to ${nameOf(run)}:`;
  switch (receipt.status) {
    case "delivered": {
      const wasIdle = sent.kind === "interrupt" && receipt.kind !== "interrupt";
      return `${lead} delivered to ${receipt.stages.join(", ")}${wasIdle ? "; the interrupt had nothing to stop" : ""}.`;
    }
    case "dropped":
      return `${lead} dropped, because ${DROP_REASONS[receipt.reason ?? "run_ended"]}.`;
    case "queued":
      return `${lead} ${steering ? whyQueued(receipt.kind, steering, sent.stage) : "queued"}.`;
    case "buffered":
      return `${lead} buffered${steering ? ` ${whyBuffered(sent, steering)}` : ""}.`;
    case "accepted": {
      const isSlow = steering?.active_stages.some(({ handler_type }) => handler_type === "agent");
      if (isSlow)
        return `${lead} accepted; it waits for the run's worker to take it (the run is ${steering?.status.kind}).`;
      return `${lead} accepted${steering ? `, and held ${whyBuffered(sent, steering)}` : ""}.`;
    }
  }
}

export function describeRemembered({ rule, file, is_new }: Remembered): string {
  return is_new
    ? `Saved in ${file}, as a rule for every stage: ${excerpt(rule, 200)}`
    : `${file} has that rule already.`;
}
