import {
  type Actor,
  backendOf,
  type EventDraft,
  excerpt,
  FabroError,
  type Graph,
  GraphIndex,
  isFinished,
  MAX_WAITING_STEERS,
  parseStageSelector,
  type RunState,
  receiptOf,
  type StageState,
  type SteerKind,
  type SteerReceipt,
  type SteerRecord,
  type SteerRequest,
  selectorMatches,
  shortId,
  statusOfSteer,
  statusWord,
  steersDropped,
  textForComments,
  textForImages,
  undeliveredSteers,
  usesModel,
  withoutBytes,
} from "@fabro/protocol";
import { ulid } from "ulid";
import type { Jobs } from "../jobs/jobs.ts";
import type { Run } from "../runs/run.ts";
import { quoteComments } from "./comments.ts";
import { checkCanSee, prepareImages, storeImages } from "./images.ts";

const HUB_REPLY_TIMEOUT_MS = 1000;
const WITHDRAW_TIMEOUT_MS = 5000;

const indexes = new WeakMap<Graph, GraphIndex>();

/** Cached for each graph, so that steering a large workflow is no slower. */
function indexOf(graph: Graph): GraphIndex {
  const index = indexes.get(graph) ?? new GraphIndex(graph);
  indexes.set(graph, index);
  return index;
}

function checkNotEnded({ phase, runId, undoneInto }: RunState): void {
  if (undoneInto)
    throw new FabroError(
      "run_not_steerable",
      `An undo replaced run ${shortId(runId)} with run ${shortId(undoneInto)}. Steer that one.`,
    );
  if (!isFinished(phase)) return;
  const id = shortId(runId);
  throw new FabroError(
    "run_not_steerable",
    `Run ${id} has ended (${statusWord(phase)}). To carry on from it: fabro continue ${id} "text"`,
  );
}

function checkStage(state: RunState, selector: string): void {
  const graph = indexOf(state.spec.graph);
  const { nodeId, visit } = parseStageSelector(selector);
  const node = graph.find(nodeId);
  const refuse = (cause: string): never => {
    const steerable = graph.graph.nodes.filter(usesModel).map(({ id }) => id);
    const hint =
      steerable.length > 0 ? `Stages with a model: ${excerpt(steerable.join(", "), 300)}.` : "No stage has a model.";
    throw new FabroError("no_such_stage", `${cause} ${hint}`);
  };
  if (!node) refuse(`The workflow has no node "${excerpt(nodeId, 80)}".`);
  else if (!usesModel(node)) refuse(`"${nodeId}" is a ${node.kind} stage, which uses no model.`);
  const stage = visit === undefined ? undefined : state.stages.get(selector);
  if (stage && !state.activeStages.has(stage)) {
    throw new FabroError(
      "no_such_stage",
      `${selector} has finished. To reach its next visit, name the stage "${nodeId}".`,
    );
  }
}

function checkNotMeantAsAnswer({ openQuestions, activeStages, runId }: RunState): void {
  const [asked] = openQuestions;
  if (!asked || [...activeStages].some(({ kind }) => kind === "agent")) return;
  throw new FabroError(
    "use_answer_endpoint",
    `The run is waiting for an answer to "${excerpt(asked.question.question, 80)}", and a steer is never taken as one.\n` +
      `Use: fabro answer ${shortId(runId)} ANSWER [--note TEXT], or steer a later stage with --stage.`,
  );
}

/** The model never saw the keys of its options, so one that is sent as a steer would mean nothing to it. */
function checkNotAnOptionKey({ openQuestions, runId }: RunState, text = ""): void {
  for (const { question } of openQuestions) {
    const isKey = question.options.some(({ key }, at) => [key, `${at + 1}`].includes(text.toUpperCase()));
    if (question.agent_question === undefined || !isKey) continue;
    throw new FabroError(
      "use_answer_endpoint",
      `"${text}" looks like an answer to "${excerpt(question.question, 80)}", and a steer is never taken as one.\n` +
        `Use: fabro answer ${shortId(runId)} ANSWER`,
    );
  }
}

/** A one-shot program has read all its input by the time it runs. */
function checkSteerable({ spec, activeStages, runId }: RunState, selector: string | null | undefined): void {
  const meant = [...activeStages].filter(({ id, kind }) =>
    selector ? selectorMatches(selector, id) : kind === "agent",
  );
  const isOneShot = ({ nodeId }: StageState): boolean => {
    const node = indexOf(spec.graph).find(nodeId);
    return node !== undefined && backendOf(node, spec.settings) === "exec";
  };
  if (meant.length === 0 || !meant.every(isOneShot)) return;
  throw new FabroError(
    "cli_agent_not_steerable",
    `${meant.map(({ id }) => id).join(", ")} runs a one-shot program, which cannot be steered or interrupted while it works.\n` +
      `To run it again afterwards with your text: fabro steer ${shortId(runId)} --follow-up "text"`,
  );
}

/** With `drop_oldest_past` the queue never fills, because the worker drops the oldest steers. */
export function checkQueueNotFull({ spec, steers, runId }: RunState): void {
  if (spec.settings.drop_oldest_past !== undefined || undeliveredSteers(steers).length < MAX_WAITING_STEERS) return;
  throw new FabroError(
    "queue_full",
    `${MAX_WAITING_STEERS} steers are already waiting. Send it again once the agent has taken them, or withdraw one: fabro steers ${shortId(runId)}`,
  );
}

function kindOf({ interrupt, follow_up }: SteerRequest): SteerKind {
  if (interrupt) return "interrupt";
  return follow_up ? "follow_up" : "append";
}

export function findSteer({ state }: Run, steerId: string): SteerRecord {
  const steer = state.steers.all.get(steerId.toUpperCase());
  if (steer) return steer;
  throw new FabroError("steer_not_found", `Run ${shortId(state.runId)} has no steer ${excerpt(steerId, 40)}.`);
}

export async function acceptSteer(run: Run, request: SteerRequest, actor: Actor, jobs: Jobs): Promise<SteerReceipt> {
  const { state } = run;
  const steer_id = request.id ?? ulid();
  const comments = request.comments?.length ? await quoteComments(run, request, jobs) : undefined;
  const images = request.images?.length ? await prepareImages(run, request.images, jobs) : undefined;
  const defaultText = comments ? textForComments(comments) : textForImages(images?.length ?? 0);
  await run.exclusively(async (append) => {
    if (state.steers.all.has(steer_id)) return;
    checkNotEnded(state);
    if (request.stage) checkStage(state, request.stage);
    else checkNotMeantAsAnswer(state);
    checkNotAnOptionKey(state, request.text);
    if (!request.follow_up) checkSteerable(state, request.stage);
    checkQueueNotFull(state);
    if (images) {
      checkCanSee(state, request.stage);
      await storeImages(run, images);
    }
    const properties = {
      steer_id,
      text: request.text === undefined ? defaultText : run.redact(request.text),
      kind: kindOf(request),
      stage: request.stage ?? undefined,
      attachment: request.attachment ? run.redact(request.attachment) : undefined,
      comments,
      images: images?.map(withoutBytes),
    };
    await append([{ event: "run.steer", actor, properties }]);
  });
  const steer = findSteer(run, steer_id);
  await run.waitFor(() => !run.worker || statusOfSteer(steer) !== "accepted", HUB_REPLY_TIMEOUT_MS);
  return receiptOf(steer);
}

/** The worker's hub, if there is one, decides whether withdrawal beats delivery. Resolves once synced. */
export async function withdrawSteer(run: Run, steerId: string, actor: Actor): Promise<void> {
  const steer = findSteer(run, steerId);
  const { refusedWithdrawals } = steer;
  const isDecided = (): boolean =>
    steer.dropped !== undefined || steer.givenTo.length > 0 || steer.refusedWithdrawals !== refusedWithdrawals;
  const giveUpAt = performance.now() + WITHDRAW_TIMEOUT_MS;
  while (!isDecided()) {
    const asked = await run.exclusively(async (append) => {
      if (isDecided()) return undefined;
      if (run.worker) run.worker.send({ type: "run.steer.withdraw", steer_id: steer.steer_id, actor });
      else await append([steersDropped([steer], "withdrawn")]);
      return run.worker;
    });
    if (!(await run.waitFor(() => isDecided() || run.worker !== asked, giveUpAt - performance.now()))) {
      const message = "The worker did not answer in 5 s, so the steer may still be delivered. Check with: fabro steers";
      throw new FabroError("worker_control_unavailable", `${message} ${shortId(run.id)}`);
    }
  }
  if (steer.givenTo.length > 0 || steer.dropped === undefined) {
    const fate = steer.givenTo.length > 0 ? `delivered to ${steer.givenTo.join(", ")}` : "handed to the agent";
    const message = `That steer was already ${fate}. Send another steer to correct it.`;
    throw new FabroError("steer_already_delivered", message);
  }
}

/** A bare interrupt: stops the round, and holds the agent until a steer or an unpause. */
export function interruptAgents(run: Run, stage: string | undefined, actor: Actor): Promise<void> {
  const { state } = run;
  return run.exclusively(async (append) => {
    checkNotEnded(state);
    if (stage) checkStage(state, stage);
    checkSteerable(state, stage);
    const isMeant = (id: string): boolean =>
      stage ? selectorMatches(stage, id) : state.stages.get(id)?.kind === "agent";
    const stage_ids = [...state.steers.attached].filter(isMeant);
    if (stage_ids.length === 0) {
      const hint = `To hold the run at its next stage: fabro pause ${shortId(run.id)}`;
      throw new FabroError("no_active_steerable_session", `No agent is running${stage ? ` in ${stage}` : ""}. ${hint}`);
    }
    const event: EventDraft = { event: "run.interrupt", actor, properties: { stage_ids } };
    await append([event]);
  });
}
