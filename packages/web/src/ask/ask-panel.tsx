import {
  type AppendMessage,
  AssistantRuntimeProvider,
  ComposerPrimitive,
  MessagePrimitive,
  type TextMessagePartProps,
  type ThreadMessageLike,
  ThreadPrimitive,
  type ToolCallMessagePartProps,
  useExternalStoreRuntime,
} from "@assistant-ui/react";
import type { AskSession } from "@fabro/protocol";
import { type ReactNode, useEffect, useState } from "react";
import { useChanges } from "../data/changes.ts";
import { client, useFollowing } from "../data/connection.ts";
import { useLoaded } from "../data/requests.ts";
import { stored } from "../data/stored.ts";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Markdown } from "../ui/markdown.tsx";
import { Empty } from "../ui/parts.tsx";
import { AskFeed } from "./ask-feed.ts";

const SUGGESTIONS = ["What is it doing, and how far has it got?", "What has it changed?", "Did anything go wrong?"];

const Verbatim = ({ text }: TextMessagePartProps): ReactNode => <p className="verbatim">{text}</p>;
const Reply = ({ text }: TextMessagePartProps): ReactNode => <Markdown text={text} />;
const Lookup = ({ toolName, argsText }: ToolCallMessagePartProps): ReactNode => (
  <p className="lookup">
    {toolName} {argsText !== "{}" && argsText}
  </p>
);

function messageView(className: string, Text: typeof Reply): () => ReactNode {
  return () => (
    <MessagePrimitive.Root className={className}>
      <MessagePrimitive.Parts components={{ Text, tools: { Fallback: Lookup } }} />
    </MessagePrimitive.Root>
  );
}

const MESSAGES = {
  UserMessage: messageView("said", Verbatim),
  AssistantMessage: messageView("replied", Reply),
  SystemMessage: messageView("note tone-yellow", Verbatim),
};
const identity = (message: ThreadMessageLike): ThreadMessageLike => message;
const NONE: never[] = [];

function Thread({ feed, obstacle }: { feed: AskFeed; obstacle: string | undefined }): ReactNode {
  useFollowing(feed);
  const isRunning = feed.state?.session.status === "running";

  async function send({ content }: AppendMessage): Promise<void> {
    const text = content.flatMap((part) => (part.type === "text" ? part.text : [])).join("\n");
    await feed.send(text).catch((error: unknown) => {
      const { composer } = runtime.thread;
      composer.setText([text, composer.getState().text].filter(Boolean).join("\n"));
      feed.fail(error);
    });
  }

  const runtime = useExternalStoreRuntime({
    messages: feed.messages,
    convertMessage: identity,
    isRunning,
    onNew: send,
    // A queue keeps the composer enabled during a reply. It stays empty: the supervisor takes each message at once.
    queue: { items: NONE, steerItems: NONE, enqueue: send, steer: send, move() {}, edit() {}, remove() {} },
  });

  useEffect(() => {
    const [{ composer }, draft] = [runtime.thread, stored(`ask draft ${feed.runId}`, "")];
    composer.setText(draft.get());
    return composer.subscribe(() => draft.set(composer.getState().text));
  }, [runtime, feed]);

  return (
    <AssistantRuntimeProvider runtime={runtime}>
      <ThreadPrimitive.Root className="thread">
        <ThreadPrimitive.Viewport
          className="messages"
          role="log"
          aria-label="Conversation"
          aria-busy={isRunning}
          tabIndex={0}
        >
          {feed.isLoading && <Empty isLoading>Loading the conversation</Empty>}
          {!feed.isLoading && feed.messages.length === 0 && !obstacle && (
            <Empty>
              <p>Ask Fabro reads this run's events and files to explain them. It cannot change anything.</p>
              {SUGGESTIONS.map((prompt) => (
                <ThreadPrimitive.Suggestion key={prompt} prompt={prompt} send>
                  {prompt}
                </ThreadPrimitive.Suggestion>
              ))}
            </Empty>
          )}
          <ThreadPrimitive.Messages components={MESSAGES} />
          {[...(feed.state?.pendingSteers ?? [])].map(([id, text]) => (
            <div key={id} className="said waiting">
              <p className="verbatim">{text}</p>
              <p className="facts">Steers this turn</p>
            </div>
          ))}
          {isRunning && <p className="doing">{feed.delay ?? "working"}</p>}
        </ThreadPrimitive.Viewport>
        <Failure error={feed.error} />
        {obstacle && <p className="facts">Ask Fabro cannot answer now. {obstacle}</p>}
        <ComposerPrimitive.Root className="box" hidden={obstacle !== undefined && !isRunning}>
          <ComposerPrimitive.Input
            autoFocus
            maxRows={8}
            aria-label="Ask about this run"
            placeholder={isRunning ? "Add to your question" : "Ask about this run"}
          />
          <div className="bar end">
            {isRunning && <GuardedButton onClick={() => feed.stop()}>Stop</GuardedButton>}
            <ComposerPrimitive.Send className="primary">Ask</ComposerPrimitive.Send>
          </div>
        </ComposerPrimitive.Root>
      </ThreadPrimitive.Root>
    </AssistantRuntimeProvider>
  );
}

interface Props {
  runId: string;
  /** Why no question can be asked. Saved conversations can still be read. */
  obstacle: string | undefined;
  onClose(): void;
}

async function conversationsOf(runId: string): Promise<AskSession[]> {
  const { data } = await client.request("listSessions", [runId], { query: { "page[limit]": 100 } });
  return data.filter(({ title }) => title !== null);
}

function Conversations({ runId, obstacle, first }: Omit<Props, "onClose"> & { first: AskSession[] }): ReactNode {
  const chosen = stored(`ask session ${runId}`, "", sessionStorage);
  const [{ feed, count }, set] = useState(() => ({ feed: new AskFeed(runId, chosen.get() || first[0]?.id), count: 0 }));
  useChanges(feed.changes);
  const { sessionId = "", state } = feed;
  useEffect(() => chosen.set(sessionId), [chosen, sessionId]);
  const { value: sessions = first } = useLoaded(() => conversationsOf(runId), `${sessionId} ${state?.session.status}`);
  const open = (id: string): void => set({ feed: new AskFeed(runId, id || undefined), count: count + 1 });
  return (
    <>
      {sessions.length > 0 && (
        <div className="bar">
          <select aria-label="Saved conversations" value={sessionId} onChange={({ target }) => open(target.value)}>
            {!sessions.some(({ id }) => id === sessionId) && <option value={sessionId}>New conversation</option>}
            {sessions.map(({ id, title }) => (
              <option key={id} value={id}>
                {title}
              </option>
            ))}
          </select>
          {!obstacle && (
            <button type="button" aria-label="New conversation" onClick={() => open("")}>
              New
            </button>
          )}
        </div>
      )}
      <Thread key={count} feed={feed} obstacle={obstacle} />
    </>
  );
}

export default function AskPanel({ runId, obstacle, onClose }: Props): ReactNode {
  const { value: sessions, error } = useLoaded(() => conversationsOf(runId), runId);
  const close = (): void => {
    document.getElementById("ask-fabro")?.focus();
    onClose();
  };
  return (
    <aside className="ask" aria-label="Ask Fabro" onKeyDown={({ key }) => key === "Escape" && close()}>
      <div className="bar">
        <h2>Ask Fabro</h2>
        <button type="button" className="quiet end" aria-label="Close Ask Fabro" onClick={close}>
          ×
        </button>
      </div>
      {sessions ? <Conversations runId={runId} obstacle={obstacle} first={sessions} /> : <Failure error={error} />}
    </aside>
  );
}
