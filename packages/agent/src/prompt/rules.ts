import { fence } from "@fabro/protocol";

/** What an agent is told of the rules files. Empty if there are none. */
export function describeRules(files: readonly string[] = []): string {
  if (files.length === 0) return "";
  const lead = "People saved these corrections so that they need not repeat them. Follow them throughout.";
  // The fences keep one file's last heading from applying to the next file.
  return ["# Rules", lead, ...files.map(fence)].join("\n");
}

/** What an external agent gets beside its own system prompt, where its compaction cannot drop it. */
export function addedInstructions(session: {
  systemPrompt?: string;
  conversation: { rules?: string[] };
}): string | undefined {
  return [session.systemPrompt, describeRules(session.conversation.rules)].filter(Boolean).join("\n\n") || undefined;
}
