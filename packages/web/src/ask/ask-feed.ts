import type { ThreadMessageLike } from "@assistant-ui/react";
import type { SessionEvent, SessionState } from "@fabro/protocol";
import { applyToSession, codeOf, initialSessionState, subjectOf } from "@fabro/protocol";
import { Changes } from "../data/changes.ts";
import { client, type Feed } from "../data/connection.ts";

type Part = Exclude<ThreadMessageLike["content"], string>[number];

/** An Ask Fabro conversation, as the messages that assistant-ui shows. */
export class AskFeed implements Feed {
  readonly changes = new Changes();
  /** A message that changes is replaced, since assistant-ui knows each by its identity. */
  messages: ThreadMessageLike[] = [];
  state: SessionState | undefined;
  isLoading: boolean;
  error: unknown;
  /** Why the reply is held up, such as a rate limit. */
  delay: string | undefined;
  readonly runId: string;
  /** Undefined for a new conversation, until its first message. */
  sessionId: string | undefined;
  #onSession = (): void => {};
  #sending: Promise<unknown> = Promise.resolve();
  /** The messages before a reply was discarded. If the turn ends there, the user keeps what they were reading. */
  #beforeDiscard: ThreadMessageLike[] | undefined;

  constructor(runId: string, sessionId: string | undefined) {
    this.runId = runId;
    this.sessionId = sessionId;
    this.isLoading = sessionId !== undefined;
  }

  async follow(signal: AbortSignal): Promise<void> {
    if (this.sessionId === undefined) await new Promise<void>((resolve) => (this.#onSession = resolve));
    const sinceSeq = (this.state?.session.last_seq ?? 0) + 1;
    for await (const event of client.followSession(this.sessionId ?? "", sinceSeq, signal)) {
      signal.throwIfAborted();
      this.#apply(event);
      if (this.state) applyToSession(this.state, event);
      else this.state = initialSessionState(event);
      this.#show();
    }
  }

  fail(error: unknown): void {
    this.error = error;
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

  async #deliver(text: string): Promise<void> {
    this.sessionId ??= (await client.createSession(this.runId)).id;
    this.#onSession();
    await client.tell(this.sessionId, { input: text });
  }

  #show(): void {
    this.isLoading = false;
    this.changes.announce();
  }

  #apply({ event, properties, seq }: SessionEvent): void {
    const isMidReply = this.state?.isMidReply === true;
    const settled = (parts: Part[]): Part[] => (isMidReply ? parts.slice(0, -1) : parts);
    if (event !== "run.session.steer") this.delay = undefined;
    if (/assistant_|tool_call|turn\.started/.test(event)) this.#beforeDiscard = undefined;
    switch (event) {
      case "run.session.agent_event":
        if (properties.event === "agent.llm.retry") this.delay = `${properties.properties.error} Trying again.`;
        return;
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
        this.#beforeDiscard = this.messages;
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
          ...(this.#beforeDiscard ?? []),
          ...this.messages.slice(this.#beforeDiscard?.length ?? 0),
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
