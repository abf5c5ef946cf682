import { setTimeout as delay } from "node:timers/promises";
import { briefStages, briefStatus, DROP_REASONS, describeStatus, reasonsToWait } from "@fabro/format";
import type { JournalEvent, RunSummary } from "@fabro/protocol";
import {
  codeOf,
  describeAnswer,
  excerpt,
  isFinished,
  nameOfActor,
  plural,
  shortId,
  splitAccelerator,
} from "@fabro/protocol";
import { headerOf, noteOf, questionMessage } from "./messages.ts";
import type { Thread } from "./thread.ts";
import { HEADER } from "./thread-record.ts";

/** A new cost alone is not worth an edit more often. */
const COST_UPDATE_MS = 30_000;
const NAMES_WAIT_MS = 3000;
const REACTIONS = { accepted: "eyes", delivered: "white_check_mark", dropped: "x" };

export const questionKey = (id: string): string => `question ${id}`;

/** Turns what happens in a run into its thread's actions. */
export class Announcer {
  readonly #thread: Thread;
  #shown = { state: "", at: 0, cost: 0 as number | null };

  constructor(thread: Thread) {
    this.#thread = thread;
  }

  async catchUp(): Promise<void> {
    const { record, outbox, context } = this.#thread;
    const run = await context.client
      .summary(record.runId)
      .catch((error: unknown) => (codeOf(error) === "run_not_found" ? undefined : Promise.reject(error)));
    if (!run) {
      if (!record.endedAt) outbox.update(HEADER, noteOf(`Run ${shortId(record.runId)} was removed.`));
      record.endedAt ??= new Date().toISOString();
      return outbox.flush();
    }
    const before = JSON.stringify([record.outbox, record.endedAt]);
    this.#showHeader(run);
    if (run.last_seq > record.seq && run.status.kind !== "dead") {
      for await (const event of context.client.events(record.runId, record.seq + 1)) {
        // The next summary covers later events.
        if (event.seq > run.last_seq) break;
        // A fork's journal starts with its source's events.
        if (event.ts >= run.created_at) await this.#onEvent(event, run);
        record.seq = event.seq;
      }
    }
    record.endedAt = isFinished(run.status) ? (run.end_time ?? run.created_at) : undefined;
    if (JSON.stringify([record.outbox, record.endedAt]) !== before) outbox.flush();
  }

  #showHeader(run: RunSummary): void {
    const { record, outbox } = this.#thread;
    const state = `${briefStatus(run)} ${briefStages(run)}`;
    const isCostStale = run.total_usd_micros !== this.#shown.cost && Date.now() - this.#shown.at > COST_UPDATE_MS;
    if (state === this.#shown.state && !isCostStale) return;
    if (record.seq === 0) outbox.post(HEADER, headerOf(run));
    outbox.update(HEADER, headerOf(run));
    this.#shown = { state, at: Date.now(), cost: run.total_usd_micros };
  }

  async #onEvent(event: JournalEvent, run: RunSummary): Promise<void> {
    const { record, outbox, context } = this.#thread;
    const id = shortId(run.run_id);
    const note = (text: string, command?: string): void => outbox.post(`event ${event.seq}`, noteOf(text, command));
    const react = (steerId: string, status: keyof typeof REACTIONS): void => {
      const ts = record.steers[steerId];
      if (ts) outbox.react(ts, REACTIONS[status]);
    };
    switch (event.event) {
      case "run.created":
        record.isAutomatic = event.properties.settings.auto_approve;
        return;
      case "run.steer":
        return react(event.properties.steer_id, "accepted");
      case "agent.steering.injected":
        return react(event.properties.steer_id, "delivered");
      case "agent.steer.dropped": {
        const { steer_ids, reason } = event.properties;
        const shown = steer_ids.filter((steerId) => reason !== "withdrawn" || record.steers[steerId]);
        const receipts = shown.length > 0 ? await context.client.receipts(run.run_id) : [];
        const texts = receipts
          .filter(({ steer_id }) => shown.includes(steer_id))
          .map(({ text }) => `"${excerpt(text, 200)}"`);
        for (const steerId of shown) react(steerId, "dropped");
        return shown.length > 0 ? note(`Dropped, because ${DROP_REASONS[reason]}: ${texts.join(", ")}`) : undefined;
      }
      case "interview.started":
        return record.isAutomatic && !event.properties.needs_person ? undefined : this.#ask(event);
      case "interview.completed":
      case "interview.timeout":
      case "interview.interrupted":
        return this.#close(event);
      case "run.paused": {
        if (event.actor?.kind !== "system" || run.status.kind !== "paused" || run.held_by_parent) return;
        const flag = run.passed_cap?.includes("tokens") ? " --max-total-tokens N" : " --max-cost USD";
        return note(
          ["The run is paused.", ...reasonsToWait(run)].join(" "),
          `fabro unpause ${id}${run.passed_cap ? flag : ""}`,
        );
      }
      case "agent.llm.waiting":
        return event.properties.attempt === 0 && !event.parent_session_id
          ? note(`The run is waiting for its provider. ${event.properties.error}`)
          : undefined;
      case "run.completed": {
        const status = describeStatus({
          ...run,
          status: { kind: "succeeded", reason: event.properties.reason },
          pending_control: null,
        });
        const hasWork = run.files_changed > 0 && run.workspace !== null;
        return note(
          `The run ${status}, and changed ${plural(run.files_changed, "file")}.`,
          hasWork ? `fabro diff ${id}\nfabro apply ${id}` : undefined,
        );
      }
      case "run.failed":
        return event.properties.reason === "cancelled"
          ? note("The run was cancelled.")
          : note(`The run failed: ${event.properties.error}`, `fabro resume ${id}`);
    }
  }

  async #ask({ properties: question }: Extract<JournalEvent, { event: "interview.started" }>): Promise<void> {
    const { record, outbox, context } = this.#thread;
    const allowed = question.to ? context.allowedUsers() : [];
    await Promise.race([context.people.learn(allowed), delay(NAMES_WAIT_MS, undefined, { ref: false })]);
    const mention = question.to && context.people.find(question.to, allowed);
    const key = questionKey(question.question_id);
    record.questions[question.question_id] = { question, mention };
    outbox.post(key, questionMessage(question, { blockId: outbox.blockIdOf(key), runId: record.runId, mention }));
  }

  #close(event: Extract<JournalEvent, { event: `interview.${"completed" | "timeout" | "interrupted"}` }>): void {
    const { record, outbox } = this.#thread;
    const asked = record.questions[event.properties.question_id];
    if (!asked || asked.closedAt) return;
    const { question, mention } = asked;
    let outcome =
      event.event === "interview.timeout" ? "Nobody answered in time." : "The run no longer waits for an answer.";
    if (event.event === "interview.completed") {
      const { choice, note, answer_id } = event.properties;
      const answer = describeAnswer(question, choice, ({ label }) => splitAccelerator(label).text);
      outcome = `Answered by ${nameOfActor(event.actor) ?? "fabro"}: ${answer}${note ? ` (${note})` : ""}`;
      asked.answerId = answer_id;
    }
    asked.closedAt = event.ts;
    const key = questionKey(question.question_id);
    outbox.update(
      key,
      questionMessage(question, { blockId: outbox.blockIdOf(key), runId: record.runId, mention, outcome }),
    );
  }
}
