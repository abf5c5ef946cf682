import { randomUUID } from "node:crypto";
import { finalReplyIn, imagesIn, ModelError, steerText, type Turn } from "@fabro/models/client";
import { formatDuration, type LoadedImage, type Steer } from "@fabro/protocol";
import { sleepUntil, TimedOut, untilAborted, withChildController, withTimeLimit } from "@fabro/system";
import { imagesToShow } from "../conversation/images.ts";
import { waitForProvider } from "../loop/model-errors.ts";
import { remindOfLostSteps, reportLoop } from "../loop/reminders.ts";
import type { Via } from "../session.ts";
import { type AgentProcess, prepareAgentProcess } from "./agent-process.ts";
import type { ExternalAgent, ExternalSession, Host, Message } from "./external-agent.ts";
import { answersNotIn, recapOf, turnsKnown } from "./recap.ts";
import { Transcript } from "./transcript.ts";

const START_TIMEOUT_MS = 60_000;
const CANCEL_TIMEOUT_MS = 10_000;
const CONTINUE_PROMPT = "You were interrupted. Carry on with the task.";
/** An agent program treats a message that starts like this as its own command, and the model never sees it. */
const COMMAND_PREFIX = /^\s*[/$]/;

/**
 * Continues an external agent's conversation until the agent is done and no steer is pending.
 * Rejects with a ProgramFault, a ModelError, or the reason of the session's signal. The program has ended by then.
 */
export function runExternalAgent(given: ExternalSession): Promise<void> {
  return withChildController([given.signal], async (lifetime) => {
    const session = { ...given, signal: lifetime.signal };
    const transcript = new Transcript(session);
    transcript.meter.billLost();
    transcript.calls.onUnguardedCall = ({ name }) => {
      const message = `The agent used ${name} without asking, so this stage's permissions and hooks cannot be enforced. Check that the agent's own settings let it ask for permission.`;
      lifetime.abort(new ModelError(message, "refused"));
    };
    const agentProcess = await prepareAgentProcess(session, transcript, (fault) => lifetime.abort(fault));
    let isCleanExit = false;
    try {
      await new Driver(session, transcript, agentProcess).run();
      isCleanExit = true;
    } finally {
      lifetime.abort();
      await agentProcess.close(isCleanExit);
    }
  });
}

class Driver {
  readonly #session: ExternalSession;
  readonly #transcript: Transcript;
  readonly #agentProcess: AgentProcess;
  readonly #agent: ExternalAgent;
  /** What fabro itself has to tell the agent. */
  readonly #notes: string[] = [];
  #turn = new AbortController();
  /** How many of the conversation's turns are in the agent's own history. Undefined until the agent is started. */
  #knownTurnCount: number | undefined;
  /** The messages that the agent is known to have. */
  #history = "";
  #via: Via = "prompt";

  constructor(session: ExternalSession, transcript: Transcript, agentProcess: AgentProcess) {
    this.#session = session;
    this.#transcript = transcript;
    this.#agentProcess = agentProcess;
    this.#agent = agentProcess.agentFor(this.#host());
    if (!this.#agent.isToldOfRefusals) transcript.calls.onRefusal = (text) => this.#notes.push(text);
    transcript.calls.onRoundEnd = () => {
      const reminder = reportLoop(session);
      if (reminder) this.#notes.push(reminder);
    };
  }

  async run(): Promise<void> {
    const { conversation, steers, signal, steps, program } = this.#session;
    const inRound = <Result>(work: (round: AbortSignal) => Promise<Result>): Promise<Result> =>
      withChildController([signal, steers.roundSignal()], (round) => work(round.signal));
    const isDone = (): boolean => finalReplyIn(conversation.turns) !== undefined;

    this.#notes.push(...(await inRound((round) => this.#transcript.calls.endUnfinished(round))));
    remindOfLostSteps(this.#session);
    for (;;) {
      if (isDone()) await inRound((round) => untilAborted(this.#transcript.calls.reported(), round).catch(() => {}));
      await steers.whileHeld(signal);
      signal.throwIfAborted();
      if (isDone() && !steers.hasOffer(true) && steers.takeOrDetach() === "detached") return;

      const { outage, nextTryAt } = conversation.retryState;
      if (outage) await inRound((round) => steers.whileIdle(sleepUntil(nextTryAt, round).catch(() => {})));
      await steers.whileHeld(signal, "to spend");
      if (this.#knownTurnCount === undefined) {
        await this.#open();
        await steers.whileHeld(signal, "to spend");
      }
      signal.throwIfAborted();
      // The pending steers may have been withdrawn meanwhile.
      if (isDone() && !steers.hasOffer(true)) continue;
      const notes = [...this.#notes];
      const message = await this.#message(this.#via, isDone(), conversation.turns.slice(this.#knownTurnCount));
      // If a steer or an interrupt came while images loaded, make the message again.
      if (message.images.length > 0 && (steers.roundSignal().aborted || steers.hasOffer(false))) {
        steers.reclaim();
        this.#notes.unshift(...notes);
        continue;
      }
      // A one-shot program reports no calls, so its whole turn is one step.
      const writing = program === "exec" ? steps?.beginWriting({ isBeforeReply: true }) : undefined;
      await writing?.ready;
      await withChildController(this.#agent.interrupt ? [signal, steers.roundSignal()] : [signal], (turn) =>
        this.#runTurn(message, turn),
      ).finally(writing?.end);
    }
  }

  #host(): Omit<Host, keyof AgentProcess["host"]> {
    const { steers } = this.#session;
    const hasPendingSteers = (): boolean =>
      !this.#turn.signal.aborted && (steers.hasOffer(false) || this.#notes.length > 0);
    return {
      session: this.#session,
      transcript: this.#transcript,
      hasPendingSteers,
      takePendingSteers: () => (hasPendingSteers() ? this.#message("native", false) : undefined),
      whileHeld: () => steers.whileHeld(this.#turn.signal, "to spend").catch(() => {}),
      stopIfHeld: () => {
        const { tokens, usdNanos, assumedNanos } = this.#transcript.meter.unreported;
        if (steers.wouldHold({ tokens, usdNanos: usdNanos ?? assumedNanos })) this.#turn.abort();
      },
      stop: () => this.#turn.abort(),
    };
  }

  async #open(): Promise<void> {
    const { conversation, toolEnvironment, reporter, visit, steps } = this.#session;
    const { linked, turns, unsentInput } = conversation;
    // A fork works elsewhere, and must not add to the session of its source.
    const earlier = linked?.cwd === toolEnvironment.cwd ? linked.agent_session_id : undefined;
    const cutBefore = earlier === undefined ? undefined : linked?.cutBefore;
    const opening =
      cutBefore === undefined || this.#agent.canCut
        ? this.#agent.open(earlier, cutBefore)
        : this.#agent.open(undefined);
    const { sessionId, history, lackedCalls } = await this.#withTimeout(opening, START_TIMEOUT_MS, "did not start");
    if (sessionId !== undefined && sessionId !== earlier)
      reporter.emit({
        event: "agent.session.linked",
        properties: { agent_session_id: sessionId, cwd: toolEnvironment.cwd, text_only: this.#agent.isTextOnly, visit },
      });
    // A short prompt may well be found in the history by chance.
    this.#knownTurnCount = turnsKnown(
      unsentInput ? turns.slice(0, turns.lastIndexOf(unsentInput)) : turns,
      history,
      lackedCalls,
    );
    this.#history = history;
    await this.#noteLostAnswers(turns.findLastIndex((turn) => finalReplyIn([turn])) + 1);
    // A call that does not wait for fabro must not run before the first snapshot.
    await steps?.snapshotsTaken();
  }

  /** Notes the answers, from the turn at `from` on, that the agent does not have and that no recap will hold. */
  async #noteLostAnswers(from: number): Promise<void> {
    const { turns } = this.#session.conversation;
    const told = [this.#history, ...recapOf(turns.slice(this.#knownTurnCount))].join("\n");
    for (const answer of answersNotIn(told, turns.slice(from)))
      if (!(await this.#agent.hasAnswer?.(answer))) this.#notes.push(answer.text);
  }

  /** Takes the pending steers at once, and resolves when their images are loaded. `missed` are turns to retell. */
  async #message(via: Via, withFollowUps: boolean, missed: readonly Turn[] = []): Promise<Message> {
    const { steers, conversation, program } = this.#session;
    const offered = steers.offer(withFollowUps);
    const said = offered.map(steerText);
    const pieces = [...recapOf(missed), ...this.#notes.splice(0), ...said];
    const endsInWork = said.length === 0 && (pieces.length === 0 || conversation.turns.at(-1)?.role === "assistant");
    const text =
      [...pieces, ...(endsInWork && via !== "native" ? [CONTINUE_PROMPT] : [])].join("\n\n") || CONTINUE_PROMPT;
    for (const steer of said) this.#transcript.meter.addToContext(steer);
    const { images, note } = await this.#load(missed, offered);
    let isConfirmed = false;
    return {
      id: randomUUID(),
      text: (program !== "exec" && COMMAND_PREFIX.test(text) ? `[Task]: ${text}` : text) + note,
      images,
      confirmDelivery: () => {
        if (isConfirmed) return;
        isConfirmed = true;
        this.#history += `\n${text}`;
        if (this.#transcript.hasText) this.#transcript.reply();
        steers.confirm(offered, via);
        this.#knownTurnCount = Number.POSITIVE_INFINITY;
      },
    };
  }

  /** `note` tells the agent of the images that it does not get. The user is warned of them too. */
  async #load(missed: readonly Turn[], steers: readonly Steer[]): Promise<{ images: LoadedImage[]; note: string }> {
    const { reporter, visit } = this.#session;
    const { isTextOnly } = this.#agent;
    const turns = [
      ...missed.filter(({ role }) => role === "user"),
      ...steers.map(({ text, images }): Turn => ({ role: "user", kind: "steer", text, images })),
    ];
    const wanted = turns.flatMap(imagesIn);
    const shown = imagesToShow(isTextOnly ? [] : turns);
    const loaded = await Promise.all(
      wanted.map((image) => (shown.has(image) ? reporter.images.load(image) : undefined)),
    );
    const images = loaded.filter((image) => image !== undefined);
    const missing = wanted.filter((_, at) => !loaded[at]).map(({ name }) => name);
    if (missing.length === 0) return { images, note: "" };
    const cause = isTextOnly ? "this agent takes no images" : "one message cannot hold them all, or a file is gone";
    const message = `Not shown, because ${cause}: ${missing.join(", ")}.`;
    reporter.emit({ event: "agent.warning", properties: { kind: "images_not_shown", message, visit } });
    return { images, note: `\n\n[${message}]` };
  }

  /** One turn, from a message to its end, to an interrupt or to a failure of the provider's. */
  async #runTurn(message: Message, turn: AbortController): Promise<void> {
    const { steers, signal, conversation, choice } = this.#session;
    const [agent, transcript] = [this.#agent, this.#transcript];
    this.#turn = turn;
    transcript.calls.signal = turn.signal;
    const prompting = agent
      .prompt(message)
      .catch((error: unknown) => (error instanceof ModelError ? error : Promise.reject(error)));
    // Deferred, because the code that emitted the triggering event has not finished yet.
    steers.watch(() => queueMicrotask(() => turn.signal.aborted || agent.sendPendingSteers?.()), turn.signal);
    let ending: Awaited<typeof prompting> | undefined;
    try {
      ending = await untilAborted(prompting, turn.signal).catch((error: unknown) => {
        if (signal.aborted || !turn.signal.aborted) throw error;
        agent.interrupt?.(steers.roundSignal().aborted);
        return this.#withTimeout(prompting, CANCEL_TIMEOUT_MS, "did not stop when it was told to");
      });
    } finally {
      // Aborted first, so that the calls still open are reported as interrupted.
      if (ending !== "finished") {
        turn.abort();
        transcript.discard();
      }
      transcript.calls.endAll();
      transcript.endStep();
      turn.abort();
      if (ending instanceof ModelError) transcript.meter.failed();
      transcript.meter.billUnreported();
      if (ending === "finished") transcript.reply();
      transcript.meter.settle();
      steers.reclaim();
    }
    if (ending instanceof ModelError) {
      if (ending.kind !== "quota" && ending.kind !== "transient") throw ending;
      waitForProvider(this.#session, choice, ending);
    }
    if (ending === "finished") this.#notes.length = 0;
    this.#via = agent.via[ending === "stopped" ? "stopped" : "finished"];
    const asking = agent.historyAfter?.(ending === "finished");
    const history = asking && (await this.#withTimeout(asking, START_TIMEOUT_MS, "did not load its session"));
    if (history !== undefined) this.#knownTurnCount = turnsKnown(conversation.turns, history);
    this.#history = history ?? this.#history;
    if (ending === "stopped") await this.#noteLostAnswers(conversation.turns.length - 1);
  }

  async #withTimeout<Result>(waiting: Promise<Result>, defaultMs: number, what: string): Promise<Result> {
    const { env, signal } = this.#session;
    const limitMs = Number(env.FABRO_AGENT_PATIENCE_MS) || defaultMs;
    try {
      return await withTimeLimit(limitMs, signal, (limited) => untilAborted(waiting, limited));
    } catch (error) {
      if (signal.aborted || !(error instanceof TimedOut)) throw error;
      throw await this.#agentProcess.fault(`${what} within ${formatDuration(limitMs)}`);
    }
  }
}
