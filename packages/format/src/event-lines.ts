import type {
  Actor,
  AgentProgram,
  JournalEvent,
  LineComment,
  PlanItem,
  RunState,
  Scope,
  StageState,
} from "@fabro/protocol";
import {
  AGENT_PROGRAMS,
  describeOption,
  excerpt,
  formatDuration,
  lastLines,
  nameOfActor,
  PROGRAM_DEFAULT_MODEL,
  passedCap,
  placeOf,
  plural,
  SCRIPTED,
  shortId,
  subjectOf,
  workingDirectoryOf,
} from "@fabro/protocol";
import { DROP_REASONS } from "./names.ts";
import type { Span } from "./span.ts";
import { spentIn } from "./status.ts";
import { describeUndo } from "./undo.ts";

const NOTICE_STYLES = { info: "dim", warn: "yellow", error: "red" } as const;
const PAYERS = {
  login: "paid by its login",
  key: "paid by your API key",
  none: "with no login or key that fabro knows of",
};
const PLAN_MARKS: Record<PlanItem["status"], Span> = {
  completed: ["[x]", "dim"],
  in_progress: ["[>]", "bold"],
  pending: ["[ ]"],
};
const MAX_FAILED_OUTPUT_LINES = 4;

function by(actor: Actor | undefined): string {
  const name = nameOfActor(actor);
  return name ? ` by ${name}` : " automatically";
}

function from(actor: Actor | undefined): string | undefined {
  const name = nameOfActor(actor);
  return name && `from ${name}`;
}

/** The number of the stage's newest step, to follow what that step does. */
export function stepLabel(stage: StageState | undefined): string {
  const step = stage?.steps.at(-1);
  return step ? `  (step ${step.number})` : "";
}

function toolOutput(output: string, isError: boolean, verbose: boolean): Span[] {
  if (!isError && !verbose) return [];
  const [headline = "", ...rest] = output.split("\n");
  const body = verbose ? rest : lastLines(rest.join("\n"), MAX_FAILED_OUTPUT_LINES).split("\n").filter(Boolean);
  return [headline, ...body].map((line) => [`      ${verbose ? line : excerpt(line, 200)}`, "dim"]);
}

function planLines(plan: readonly PlanItem[]): Span[] {
  const lines = plan.map(({ content, status }): Span => {
    const [mark, style] = PLAN_MARKS[status];
    return [`    ${mark} ${excerpt(content, 200)}`, style];
  });
  return lines.length > 0 ? [["  plan:", "dim"], ...lines] : [];
}

function stageLines(event: JournalEvent, state: RunState, verbose: boolean): Span[] {
  const stage = state.stages.get(event.stage_id ?? "");
  if (!stage || stage.kind === "start" || stage.kind === "exit") return [];
  switch (event.event) {
    case "stage.started": {
      const label = event.node_label === stage.nodeId ? "" : `  ${excerpt(event.node_label ?? "", 80)}`;
      const { attempt, max_attempts, resumed } = event.properties;
      const again = resumed ? "  (resumed)" : attempt > 1 ? `  (attempt ${attempt} of ${max_attempts})` : "";
      return [[""], [`▸ ${stage.id}${label}${again}`, "bold"]];
    }
    case "agent.session.started": {
      const { model, program } = event.properties;
      if (program) return [];
      return [
        [`  model: ${model === SCRIPTED ? "scripted (it replays a script; no real model is called)" : model}`, "dim"],
      ];
    }
    case "agent.cli.started":
    case "agent.acp.started": {
      const { mode, model, command, paid_by } = event.properties;
      if (!paid_by) return [[`  agent: ${excerpt(command, 160)}`, "dim"]];
      const parts = [
        AGENT_PROGRAMS[mode as AgentProgram].title,
        model !== PROGRAM_DEFAULT_MODEL && model,
        PAYERS[paid_by],
      ];
      return [[`  agent: ${parts.filter(Boolean).join(", ")}`, "dim"]];
    }
    case "command.started":
      return [[`  $ ${excerpt(event.properties.script, 160)}${stepLabel(stage)}`, "cyan"]];
    case "agent.tool.started":
      return [
        [
          `  ${event.parent_session_id ? "↳ " : ""}⚙ ${event.properties.tool_name}: ${subjectOf(event.properties.arguments, workingDirectoryOf(state.spec))}${stepLabel(stage)}`,
          "cyan",
        ],
      ];
    case "agent.tool.completed":
      return toolOutput(event.properties.output, event.properties.is_error, verbose);
    case "agent.llm.retry":
      return [
        [
          `  ${event.properties.error} Trying again in ${formatDuration(event.properties.delay_secs * 1000)}.`,
          "yellow",
        ],
      ];
    case "agent.llm.waiting":
      return [
        [
          `  ${event.properties.error} Waiting up to 12 hours for the provider. Next try in ${formatDuration(event.properties.delay_secs * 1000)}.`,
          "yellow",
        ],
      ];
    case "agent.failover":
      return [[`  ${event.properties.error} Switching to ${event.properties.to_model}.`, "yellow"]];
    case "agent.compaction.started":
      return [["  The context is nearly full. Summarizing the earlier work.", "dim"]];
    case "agent.instructions":
      return [[`  instructions: ${event.properties.files.join(", ")}`, "dim"]];
    case "agent.plan":
      return event.parent_session_id ? [] : planLines(event.properties.plan);
    case "agent.loop.detected":
      return [["  The agent seems to be in a loop. fabro told it to try another approach.", "yellow"]];
    case "agent.sub.failed":
      return [[`  ↳ A sub-agent stopped. ${event.properties.error}`, "yellow"]];
    case "agent.mcp.ready":
      return [[`  MCP server ${event.properties.server_name}: ${plural(event.properties.tool_count, "tool")}`, "dim"]];
    case "agent.mcp.failed":
      return [
        [`  Continuing without the MCP server ${event.properties.server_name}. ${event.properties.error}`, "yellow"],
      ];
    case "undo.completed":
      return describeUndo({ ...event.properties, commands: [] }).map((line, at) => [
        `  ${at === 0 ? "↶" : " "} ${line}`,
        "magenta",
      ]);
    case "undo.refused":
      return [[`  ↶ An undo was refused. ${event.properties.message}`, "yellow"]];
    case "stage.retrying":
      return [[`  Trying ${stage.id} again in ${formatDuration(event.properties.delay_ms)}.`, "yellow"]];
    case "parallel.started":
      return [[`  ${event.properties.branch_count} in parallel, ${event.properties.max_parallel} at a time`, "dim"]];
    case "agent.warning":
      return [[`  ${event.properties.message}`, "yellow"]];
    case "stage.completed": {
      const { status, duration_ms } = event.properties;
      if (stage.kind === "conditional") return [[`  decides on: ${status.replace("_", " ")}`, "dim"]];
      const took = [formatDuration(duration_ms), ...spentIn(state, stage.id)].join(", ");
      return [
        [`✓ ${stage.id} ${status.replace("_", " ")} (${took})`, status === "partially_succeeded" ? "yellow" : "green"],
      ];
    }
    case "stage.failed": {
      const { failure, duration_ms } = event.properties;
      const cause = stage.status === "cancelled" ? "was stopped" : `failed: ${failure?.message}`;
      return [[`✗ ${stage.id} ${cause} (${formatDuration(duration_ms)})`, "red"]];
    }
    default:
      return [];
  }
}

/** Such as "on src/cart.ts:40-52 and 3 more". */
export function describeComments(comments: readonly LineComment[]): string {
  const [first = ""] = comments.map(placeOf);
  return `on ${excerpt(first, 80)}${comments.length > 1 ? ` and ${comments.length - 1} more` : ""}`;
}

function steerLines(event: JournalEvent, { steers }: RunState): Span[] {
  const quote = (id: string): string => `"${excerpt(steers.all.get(id)?.text ?? id, 100)}"`;
  switch (event.event) {
    case "run.steer": {
      const { steer_id, kind, stage, attachment, comments, images } = event.properties;
      const details = [
        kind.replace("_", "-"),
        event.actor?.kind === "user" && event.actor.identity.issuer === "os" ? undefined : from(event.actor),
        stage && `for ${stage}`,
        attachment && "with an attachment",
        comments && describeComments(comments),
        images && `with ${plural(images.length, "image")}`,
      ].filter(Boolean);
      return [[`  » steer accepted (${details.join(", ")}): ${quote(steer_id)}`, "magenta"]];
    }
    case "agent.steer.buffered": {
      const { steer_id } = event.properties;
      return [
        [
          `  » steer buffered for ${steers.all.get(steer_id)?.stage ?? "the next agent stage"}: ${quote(steer_id)}`,
          "magenta",
        ],
      ];
    }
    case "agent.steering.injected":
      return [[`  » steer delivered to ${event.stage_id}: ${quote(event.properties.steer_id)}`, "magenta"]];
    case "agent.steer.dropped": {
      const { steer_ids, reason } = event.properties;
      return steer_ids.map((id) => [`  » steer dropped, because ${DROP_REASONS[reason]}: ${quote(id)}`, "yellow"]);
    }
    default:
      return [];
  }
}

function runLines(event: JournalEvent, state: RunState): Span[] {
  switch (event.event) {
    case "run.notice":
      return [[event.properties.message, NOTICE_STYLES[event.properties.level]]];
    case "run.starting":
      return state.spec.settings.launcher
        ? [[`Waiting for the launcher "${state.spec.settings.launcher.name}" to start a worker.`, "dim"]]
        : [];
    case "worker.connected":
      return [[`The worker runs on ${event.properties.host}.`, "dim"]];
    case "prepare.started":
      return [[`Preparing: ${excerpt(event.properties.script, 160)}`, "cyan"]];
    case "artifact.captured":
      return [[`Kept as an artifact: ${event.properties.path}`, "dim"]];
    case "run.cancel.requested":
      return [[`Cancel requested${by(event.actor)}.`, "yellow"]];
    case "run.paused": {
      const cap = event.properties.cap === undefined ? undefined : passedCap(state.billing);
      const words = ["Paused.", state.loop, cap?.message, `To go on: fabro unpause ${state.runId}`, cap?.flag];
      return state.paused ? [[words.filter(Boolean).join(" "), "yellow"]] : [];
    }
    case "hook.completed": {
      const { hook, hook_event, decision, reason = "", error } = event.properties;
      const isIgnored = state.spec.settings.hooks?.some(({ name, blocking }) => name === hook && !blocking);
      const said = `says ${decision}${isIgnored ? ", which is ignored because the hook is not blocking" : ""}. ${reason}`;
      const what = error === undefined ? said : `failed and was ignored. ${error}`;
      return error === undefined && decision === "proceed"
        ? []
        : [[`  The ${hook_event} hook "${hook}" ${excerpt(what, 300)}`, "yellow"]];
    }
    case "run.unpaused":
      return [["Unpaused.", "dim"]];
    case "run.undo": {
      const { new_run_id, from_step } = event.properties;
      return new_run_id
        ? [
            [
              `Undone from step ${from_step}${by(event.actor)}. This run is cancelled, and run ${shortId(new_run_id)} takes its place.`,
              "magenta",
            ],
          ]
        : [];
    }
    case "snapshot.failed":
      return [[`A snapshot failed, so the steps around it cannot be undone. ${event.properties.error}`, "yellow"]];
    case "run.interrupt":
      return [[`Interrupted${by(event.actor)}. The agent waits for a steer or an unpause.`, "yellow"]];
    case "interview.completed": {
      const { question_id, answer, note, claimed_by } = event.properties;
      const option = state.questions.get(question_id)?.question.options.find(({ key }) => key === answer);
      return [
        [
          `  answered${by(event.actor)}${claimed_by ? `, as ${claimed_by}` : ""}: ${option ? describeOption(option) : answer}${note ? ` (${note})` : ""}`,
          "magenta",
        ],
      ];
    }
    case "interview.interrupted":
      return state.questions.get(event.properties.question_id)?.question.agent_question === undefined
        ? []
        : [["  The agent's question was closed without an answer.", "yellow"]];
    case "interview.timeout":
      return [["  Nobody answered before the deadline.", "yellow"]];
    default:
      return [];
  }
}

/** The output of parallel branches is interleaved, so each of their lines is prefixed with its stage id. */
export function marginOf({ parallel_branch_id, stage_id }: Scope): string {
  return parallel_branch_id === undefined ? "  " : `  [${stage_id}] `;
}

/** The whole lines that an event adds to an attached run. `state` includes the event. */
export function linesFor(event: JournalEvent, state: RunState, verbose: boolean): Span[] {
  const ofStage = stageLines(event, state, verbose).map(
    ([text, style]): Span => [text.replace(/^ {2}/, () => marginOf(event)), style],
  );
  return [...runLines(event, state), ...steerLines(event, state), ...ofStage];
}
