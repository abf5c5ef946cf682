import { createReadStream, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { finished } from "node:stream/promises";
import type { Environment } from "@fabro/protocol";
import type { Sandbox } from "@fabro/sandbox";
import { onLines } from "@fabro/system";

interface Entry {
  type?: string;
  /** These two mark messages that Claude Code wrote itself. */
  isMeta?: boolean;
  isCompactSummary?: boolean;
  message?: { content?: unknown };
  attachment?: { type?: string; prompt?: unknown };
}

/** The text in a content that is a string or a list of blocks. */
export function textOf(content: unknown): string {
  return Array.isArray(content) ? content.flatMap((block) => block?.text ?? []).join("\n") : String(content ?? "");
}

function userTextIn(line: string): string {
  try {
    const { type, message, attachment, isMeta, isCompactSummary }: Entry = JSON.parse(line);
    if (attachment?.type === "queued_command") return textOf(attachment.prompt);
    return type === "user" && !isMeta && !isCompactSummary ? textOf(message?.content) : "";
  } catch {
    // The last line may be incomplete if Claude Code was killed.
    return "";
  }
}

/** The user messages of a saved session, which no request returns. If the format changes, fabro just resends them. */
export async function savedHistory(sessionId: string, env: Environment, sandbox: Sandbox): Promise<string> {
  const pathInSandbox = join(env.CLAUDE_CONFIG_DIR || join(env.HOME ?? "/", ".claude"), "projects");
  const projects = sandbox.pathOutside(pathInSandbox) ?? pathInSandbox;
  const paths = (existsSync(projects) ? readdirSync(projects) : []).map((name) =>
    join(projects, name, `${sessionId}.jsonl`),
  );
  const path = paths.find((candidate) => existsSync(candidate));
  if (!path) return "";
  const [file, said] = [createReadStream(path), [] as string[]];
  onLines(file, (line) => said.push(userTextIn(line)));
  await finished(file);
  return said.filter(Boolean).join("\n");
}
