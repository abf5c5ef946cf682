import type { ThreadMessageLike } from "@assistant-ui/react";
import type { SessionEvent, SessionState } from "@fabro/protocol";
import { applyToSession, codeOf, initialSessionState, messageOf, subjectOf } from "@fabro/protocol";
import { Changes } from "../data/changes.ts";
import { client, type Feed } from "../data/connection.ts";

type Part = Exclude<ThreadMessageLike["content"], string>[number];

/** A run's latest Ask Fabro conversation, or a new one, as the messages that assistant-ui shows. */
export class AskFeed implements Feed {
  readonly changes = new Changes();
  /** A message that changes is replaced, since assistant-ui knows each by its identity. */
  messages: ThreadMessageLike[] = [];
  state: SessionState | undefined;
  isLoading: boolean;
  error: string | undefined;
  readonly runId: string;
  readonly #resumes: boolean;
  #sessionId: string | undefined;
  #onSession = (): void => {};
  #sending: Promise<unknown> = Promise.resolve();

  constructor(runId: string, resumes: boolean) {
    this.runId = runId;
    this.isLoading = resumes;
    this.#resumes = resumes;
  }

  async follow(signal: AbortSignal): Promise<void> {
    const begun = new Promise<void>((resolve) => (this.#onSession = resolve));
    // With no session, or after a failed lookup, wait until the next message finds or creates one.
    if ((await this.#find().catch((error: unknown) => this.fail(error))) === undefined) {
      this.#show();
      await begun;
    }
    const sinceSeq = (this.state?.session.last_seq ?? 0) + 1;
    for await (const event of client.followSession(this.#sessionId ?? "", sinceSeq, signal)) {
      signal.throwIfAborted();
      this.#apply(event);
      if (this.state) applyToSession(this.state, event);
      else this.state = initialSessionState(event);
      this.#show();
    }
  }

  fail(error: unknown): void {
    this.error = messageOf(error);
    this.#show();
  }

  /** Starts a turn, or steers the one that is running. Resolves once the message is on disk. */
  send(text: string): Promise<void> {
    this.error = undefined;
    const sent = this.#sending.then(() => this.#deliver(text));
    this.#sending = sent.catch(() => {});
    return sent;
  }

  async stop(): Promise<void> {
    const { id = "", active_turn } = this.state?.session ?? {};
    if (active_turn)
      await client
        .interruptTurn(id, active_turn.id)
        .catch((error: unknown) => codeOf(error) === "turn_not_active" || this.fail(error));
  }

  async #find(): Promise<string | undefined> {
    const last = this.#resumes && this.#sessionId === undefined ? await client.lastSession(this.runId) : undefined;
    this.#sessionId ??= last?.id;
    return this.#sessionId;
  }

  async #deliver(text: string): Promise<void> {
    const id = (await this.#find()) ?? (await client.createSession(this.runId)).id;
    this.#sessionId = id;
    this.#onSession();
    await client.tell(id, { input: text });
  }

  #show(): void {
    this.isLoading = false;
    this.changes.announce();
  }

  #apply({ event, properties, seq }: SessionEvent): void {
    const isMidReply = this.state?.isMidReply === true;
    const settled = (parts: Part[]): Part[] => (isMidReply ? parts.slice(0, -1) : parts);
    switch (event) {
      case "run.session.user_message":
        this.messages = [...this.messages, { id: String(seq), role: "user", content: properties.text }];
        return;
      case "run.session.assistant_delta":
        return this.#reply(seq, (parts) => {
          const last = parts.at(-1);
          return [
            ...settled(parts),
            { type: "text", text: (isMidReply && last?.type === "text" ? last.text : "") + properties.delta },
          ];
        });
      case "run.session.assistant_discarded":
        return this.#reply(seq, settled);
      case "run.session.assistant_message":
        return this.#reply(seq, (parts) => [...settled(parts), { type: "text", text: properties.text }]);
      case "run.session.tool_call.started": {
        const { tool_name: toolName, arguments: args } = properties;
        return this.#reply(seq, (parts) => [
          ...parts,
          { type: "tool-call", toolCallId: String(seq), toolName, args: {}, argsText: subjectOf(args), result: "" },
        ]);
      }
      case "run.session.turn.failed":
      case "run.session.turn.interrupted":
        this.messages = [
          ...this.messages,
          { id: String(seq), role: "system", content: "error" in properties ? properties.error : "Stopped." },
        ];
        return;
    }
  }

  #reply(seq: number, change: (parts: Part[]) => Part[]): void {
    const last = this.messages.at(-1);
    const open = last?.role === "assistant" ? last : undefined;
    const content = change([...((open?.content ?? []) as Part[])]);
    this.messages = [
      ...(open ? this.messages.slice(0, -1) : this.messages),
      { id: open?.id ?? String(seq), role: "assistant", content },
    ];
  }
}
