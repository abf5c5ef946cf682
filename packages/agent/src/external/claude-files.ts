import { createReadStream, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import type { Environment } from "@fabro/protocol";
import type { Sandbox } from "@fabro/sandbox";
import { homesIn, onLines } from "@fabro/system";
import { ANSWERED } from "../tools/ask-user.ts";

interface Entry {
  type?: string;
  subtype?: string;
  parentUuid?: string | null;
  /** These two mark messages that Claude Code wrote itself. */
  isMeta?: boolean;
  isCompactSummary?: boolean;
  message?: { id?: string; content?: unknown };
  attachment?: { type?: string; prompt?: unknown };
}

/** The text in a content that is a string or a list of blocks. */
export function textOf(content: unknown): string {
  return Array.isArray(content) ? content.flatMap((block) => block?.text ?? []).join("\n") : String(content ?? "");
}

interface Block {
  type?: string;
  tool_use_id?: string;
  is_error?: boolean;
  content?: unknown;
}

/** The calls whose results in `content` can hold an answer. If only some questions were answered, that is an error result. */
export function answeredCallsIn(content: unknown): string[] {
  return (Array.isArray(content) ? content : []).flatMap((block: Block | null) =>
    block?.type === "tool_result" && (!block.is_error || textOf(block.content).includes(ANSWERED))
      ? (block.tool_use_id ?? [])
      : [],
  );
}

/** What fabro needs of one line of a saved session. */
interface Saved extends Pick<Entry, "parentUuid"> {
  userText: string;
  messageId?: string;
  callIds: string[];
  answeredCalls: string[];
  isCompaction: boolean;
}

function savedIn(line: string): Saved[] {
  try {
    const { type, subtype, parentUuid, message, attachment, isMeta, isCompactSummary }: Entry = JSON.parse(line);
    const own = type === "user" && !isMeta && !isCompactSummary ? message?.content : "";
    const blocks = Array.isArray(message?.content) ? message.content : [];
    const callIds = blocks.flatMap((block) => (block?.type === "tool_use" ? block.id : []));
    const userText = textOf(attachment?.type === "queued_command" ? attachment.prompt : own);
    const [answeredCalls, isCompaction] = [answeredCallsIn(blocks), subtype === "compact_boundary"];
    return [{ userText, parentUuid, messageId: message?.id, callIds, answeredCalls, isCompaction }];
  } catch {
    // The last line may be incomplete if Claude Code was killed.
    return [];
  }
}

/**
 * The user messages of a saved session, which no request returns. If the format changes, fabro just resends them.
 * With `cutBefore`, only those before the reply that made that call, and the entry to resume at.
 */
export async function savedHistory(
  { sessionId, cutBefore }: { sessionId: string; cutBefore?: string },
  env: Environment,
  sandbox: Sandbox,
): Promise<{ history: string; answeredCalls?: string[]; resumeAt?: string }> {
  const pathInSandbox = join(homesIn(env).claudeHome, "projects");
  const projects = sandbox.pathOutside(pathInSandbox) ?? pathInSandbox;
  const paths = (existsSync(projects) ? readdirSync(projects) : []).map((name) =>
    join(projects, name, `${sessionId}.jsonl`),
  );
  const path = paths.find((candidate) => existsSync(candidate));
  if (!path) return { history: "" };
  const [file, saved] = [createReadStream(path), [] as Saved[]];
  onLines(file, (line) => saved.push(...savedIn(line)));
  await finished(file);
  const contentsOf = (entries: readonly Saved[]): { history: string; answeredCalls: string[] } => ({
    history: entries.flatMap(({ userText }) => userText || []).join("\n"),
    answeredCalls: entries.flatMap(({ answeredCalls }) => answeredCalls),
  });
  if (cutBefore === undefined) return contentsOf(saved);

  const reply = saved.find(({ callIds }) => callIds.includes(cutBefore))?.messageId;
  const at = reply === undefined ? -1 : saved.findIndex(({ messageId }) => messageId === reply);
  const resumeAt = saved[at]?.parentUuid;
  // Claude Code loads nothing from before its last compaction.
  if (!resumeAt || saved.slice(at).some(({ isCompaction }) => isCompaction)) return { history: "" };
  return { ...contentsOf(saved.slice(0, at)), resumeAt };
}
