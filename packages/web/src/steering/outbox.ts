// What the user has sent, until the supervisor has it. Each message keeps one id, so no retry makes a second steer.
import { codeOf, messageOf, type SteerContent, TEXT_FOR_ATTACHMENT } from "@fabro/protocol";
import { ulid } from "ulid";
import { Changes } from "../data/changes.ts";
import { client } from "../data/connection.ts";
import { isUncertain } from "../data/requests.ts";
import { type Stored, stored } from "../data/stored.ts";
import { navigate } from "../ui/navigation.tsx";
import { type Draft, moveDraft, returnToDraft } from "./draft.ts";
import { forgetImages, toNewImage } from "./files.ts";

export interface Message {
  id: string;
  draft: Draft;
  /** It continues a run that has ended, and its id is the new run's too. */
  continues: boolean;
}

async function contentOf({ text, attachment, comments, images }: Draft): Promise<SteerContent> {
  const needsText = comments.length + images.length === 0;
  return {
    text: text.trim() || (needsText ? TEXT_FOR_ATTACHMENT : undefined),
    attachment: attachment || undefined,
    comments,
    images: await Promise.all(images.map((image) => ("id" in image ? { id: image.id } : toNewImage(image)))),
  };
}

export class Outbox {
  readonly changes = new Changes();
  /** Oldest first. They are sent one at a time, so that they arrive in order. */
  readonly messages: Stored<Message[]>;
  isSending = false;
  error: unknown;
  /** What became of "remember this". */
  note: string | undefined;
  /** The page has just moved here from the run that this one continues, and the user may be typing. */
  isTakingOver = false;
  readonly #runId: string;

  constructor(runId: string) {
    this.#runId = runId;
    this.messages = stored<Message[]>(`outbox ${runId}`, []);
  }

  add(draft: Draft, continues: boolean, id = ulid()): void {
    this.messages.set([...this.messages.get(), { id, draft, continues }]);
    void this.send();
  }

  /** Stops at a message whose fate is unknown. One that is refused goes back to the composer. */
  async send(): Promise<void> {
    if (this.isSending) return;
    this.#set({ isSending: true, error: undefined, note: undefined });
    const refused = new Set<string>();
    const nextToSend = (): Message | undefined => this.messages.get().find(({ id }) => !refused.has(id));
    for (let next = nextToSend(); next; next = nextToSend()) {
      try {
        await this.#deliver(next);
      } catch (error) {
        this.#set({ error });
        if (isUncertain(error)) break;
        refused.add(next.id);
      }
    }
    // Each goes before what the box holds, so the last goes back first.
    for (const message of this.messages.get().toReversed()) if (refused.has(message.id)) this.#return(message);
    this.#set({ isSending: false });
  }

  /** Returns a message to the composer, once it is certain that no agent has it or will get it. */
  async takeBack(message: Message): Promise<void> {
    const { id, continues } = message;
    if (continues) {
      const hasStarted = await client.summary(id).then(Boolean, (error) => codeOf(error) !== "run_not_found");
      if (hasStarted) return this.send();
    } else {
      await client
        .withdraw(this.#runId, id)
        .catch((error) => codeOf(error) === "steer_not_found" || Promise.reject(error));
    }
    this.#return(message);
    this.#set({ error: undefined });
  }

  dismissNotes(): void {
    if (this.error || this.note) this.#set({ error: undefined, note: undefined });
  }

  #set(values: Partial<Pick<Outbox, "isSending" | "error" | "note">>): void {
    Object.assign(this, values);
    this.changes.announce();
  }

  #remove({ id }: Message): void {
    this.messages.set(this.messages.get().filter((other) => other.id !== id));
  }

  #return(message: Message): void {
    this.#remove(message);
    returnToDraft(this.#runId, message.draft);
  }

  async #deliver(message: Message): Promise<void> {
    const { id, draft, continues } = message;
    const content = await contentOf(draft);
    const target = {
      stage: draft.stage || undefined,
      interrupt: draft.kind === "interrupt",
      follow_up: draft.kind === "follow_up",
    };
    if (continues) await client.request("continueRun", [this.#runId], { body: { ...content, new_run_id: id } });
    else await client.steer(this.#runId, { ...content, ...target, id });
    const runId = continues ? id : this.#runId;
    const note = draft.remembers
      ? await client.remember(runId, id).then(
          ({ file }) => `Saved as a rule in ${file}`,
          (error: unknown) => `Sent, but not saved as a rule: ${messageOf(error)}`,
        )
      : undefined;
    this.#remove(message);
    forgetImages(draft.images.filter((image) => "key" in image)).catch(() => {});
    if (continues) this.#handOver(id);
    if (note) outboxOf(runId).#set({ note });
  }

  /** What was typed while the new run was starting is meant for that run. */
  #handOver(runId: string): void {
    // They keep their ids, since another tab may be handing them over too.
    for (const { draft, id } of this.messages.get()) outboxOf(runId).add(draft, false, id);
    this.messages.set([]);
    moveDraft(this.#runId, runId);
    if (location.pathname !== `/runs/${this.#runId}`) return;
    outboxOf(runId).isTakingOver = true;
    navigate(`/runs/${runId}`);
  }
}

const outboxes = new Map<string, Outbox>();

/** It outlives the page that filled it, so leaving that page stops nothing. */
export function outboxOf(runId: string): Outbox {
  const outbox = outboxes.get(runId) ?? new Outbox(runId);
  outboxes.set(runId, outbox);
  return outbox;
}
