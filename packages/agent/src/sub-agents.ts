import { finalReplyIn, unansweredCalls } from "@fabro/models/client";
import { messageOf, withScope } from "@fabro/protocol";
import { untilAborted, withChildController } from "@fabro/system";
import type { SubAgent } from "./conversation/conversation.ts";
import { runAgent } from "./loop/run-agent.ts";
import { runToolCalls } from "./loop/tool-round.ts";
import type { Session, StageSteers, SteerSource } from "./session.ts";

const MAX_RUNNING = 8;
const CLOSED = Symbol("closed");

interface Running {
  controller: AbortController;
  /** What its parent has sent it since its last round. */
  inbox: string[];
  ended: Promise<void>;
}

/** The sub-agents of one stage's agent. They never attach to the hub, and an interrupt of their parent stops them. */
export class SubAgents {
  readonly #parent: Session;
  readonly #steers: StageSteers;
  readonly #briefing: () => string;
  readonly #running = new Map<string, Running>();

  /** `parent` has the tools that a sub-agent gets. `briefing` goes before each task. */
  constructor(parent: Session, steers: StageSteers, briefing: () => string) {
    this.#parent = parent;
    this.#steers = steers;
    this.#briefing = briefing;
  }

  /** Journals a failure for each sub-agent that was running when the previous worker ended. */
  async reportLost(): Promise<void> {
    for (const [id, { status, conversation }] of this.#parent.conversation.subAgents) {
      if (status !== "running") continue;
      const stopped = AbortSignal.abort();
      await runToolCalls(this.#sessionOf(id, [], stopped), unansweredCalls(conversation.turns), stopped);
      this.#fail(id, "It was interrupted by a restart of fabro, and may have done part of its work.");
    }
  }

  spawn(task: string, maxTurns?: number): string {
    const id = `${this.#parent.id}.${this.#parent.conversation.subAgents.size + 1}`;
    this.#start(id, task, this.#briefed(id, task), maxTurns);
    return id;
  }

  /** Sends a sub-agent a message, and restarts its conversation if it has stopped. */
  send(id: string, message: string): void {
    if (this.find(id).status === "closed") throw new Error("That sub-agent is closed. Spawn another.");
    const running = this.#running.get(id);
    if (running && this.find(id).status === "running") running.inbox.push(this.#briefed(id, message));
    else this.#start(id, message, this.#briefed(id, message));
  }

  /** Resolves when the sub-agent stops, or when a steer is waiting for the parent. */
  async wait(id: string, signal: AbortSignal): Promise<SubAgent> {
    const ended = this.#running.get(id)?.ended;
    if (ended) {
      await withChildController([signal], (waiting) =>
        this.#steers
          .whileIdle(untilAborted(Promise.race([ended, this.#steers.whenPending(waiting.signal)]), signal))
          .finally(() => waiting.abort()),
      );
    }
    return this.find(id);
  }

  async close(id: string): Promise<void> {
    const running = this.#running.get(id);
    running?.controller.abort(CLOSED);
    await running?.ended;
    if (this.find(id).status !== "closed")
      this.#parent.reporter.emit({ event: "agent.sub.closed", properties: this.#about(id) });
  }

  async closeAll(): Promise<void> {
    await Promise.all([...this.#running.keys()].map((id) => this.close(id)));
  }

  find(id: string): SubAgent {
    const found = this.#parent.conversation.subAgents.get(id);
    if (!found) throw new Error(`There is no sub-agent "${id}".`);
    return found;
  }

  /** The briefing is repeated when steers have changed it. */
  #briefed(id: string, text: string): string {
    const briefing = this.#briefing();
    const turns = this.#parent.conversation.subAgents.get(id)?.conversation.turns ?? [];
    return turns.some((turn) => turn.role === "user" && turn.text.includes(briefing)) ? text : `${briefing}\n\n${text}`;
  }

  #about(agent_id: string): { agent_id: string; depth: number; visit: number } {
    return { agent_id, depth: 1, visit: this.#parent.visit };
  }

  #fail(id: string, error: string): void {
    this.#parent.reporter.emit({ event: "agent.sub.failed", properties: { ...this.#about(id), error } });
  }

  #start(id: string, task: string, input: string, max_turns?: number): void {
    if (this.#running.size >= MAX_RUNNING)
      throw new Error(`${MAX_RUNNING} sub-agents are at work already. Wait for one.`);
    const { reporter, signal } = this.#parent;
    reporter.emit({ event: "agent.sub.spawned", properties: { ...this.#about(id), task, max_turns } });
    const inbox = [input];
    const controller = new AbortController();
    const work = async ({ signal }: AbortController): Promise<void> => {
      const session = this.#sessionOf(id, inbox, signal);
      const { conversation } = session;
      const before = conversation.replyCount;
      try {
        do {
          session.steers.take();
          await runAgent({ ...session, lastReply: max_turns && conversation.replyCount + max_turns });
        } while (inbox.length > 0);
        const result = {
          success: finalReplyIn(conversation.turns) !== undefined,
          turns_used: conversation.replyCount - before,
        };
        reporter.emit({ event: "agent.sub.completed", properties: { ...this.#about(id), ...result } });
      } catch (error) {
        if (error !== CLOSED)
          this.#fail(id, signal.aborted ? "It was interrupted, and may have done part of its work." : messageOf(error));
      } finally {
        this.#running.delete(id);
      }
    };
    const ended = withChildController([signal, controller.signal, this.#steers.roundSignal()], work);
    this.#running.set(id, { controller, inbox, ended });
  }

  #sessionOf(id: string, inbox: string[], signal: AbortSignal): Session {
    const parent = this.#parent;
    const reporter = withScope(parent.reporter, { session_id: id, parent_session_id: parent.id });
    const take = (): void => {
      for (const text of inbox.splice(0))
        reporter.emit({ event: "agent.input", properties: { text, visit: parent.visit } });
    };
    const steers: SteerSource = {
      ...this.#steers.holdingFor(id),
      roundSignal: () => signal,
      take,
      takeOrDetach: () => "detached",
    };
    return { ...parent, id, parentId: parent.id, conversation: this.find(id).conversation, reporter, steers, signal };
  }
}
