/** The chat templates' own markup for a call, which a server that fails to parse it passes on as text. */
const OPENING =
  /(?:^|[.:!] ?)[ \t]*(?:<(?:\w+:)?(?:tool_call|tool_use|tool_code|function_calls?)>|<function=|<(?:\w+:)?invoke name=|\[TOOL_CALLS\]|<[|｜](?:tool[_▁]call|python_tag|DSML|channel))/m;
const CLOSING = /<\/(?:\w+:)?(?:tool_call|tool_use|function_calls?|invoke)>$/;
const FENCED = /^[ \t]*```[\s\S]*?^[ \t]*```/gm;
const JSON_CALL =
  /\{\s*(?:"type":\s*"\w+",\s*)?"(?:name|tool|tool_name)":\s*"([\w.-]+)",\s*"(arguments|parameters|args|input)":/g;
const CODE_CALL = /^(?:print\(|\[)?(?:\w+\.)?(\w+)\((?:\w+=|\{).*\)\]?$/;

/**
 * Whether a reply tries to call a tool in its text, where nothing runs it. A reply that only talks about calls has
 * them in backticks or goes on after them.
 */
export function hasCallAsText(reply: string, toolNames: readonly string[]): boolean {
  const prose = reply.replace(FENCED, "").trim();
  if (OPENING.test(prose) || CLOSING.test(prose)) return true;
  if (toolNames.length === 0) return false;

  const text = reply
    .trim()
    .replace(/^```\w*\n/, "")
    .replace(/```$/, "")
    .trimEnd();
  const lastLine = text.slice(text.lastIndexOf("\n") + 1).trim();
  if (toolNames.includes(CODE_CALL.exec(lastLine)?.[1] ?? "")) return true;
  const call = [...text.matchAll(JSON_CALL)].at(-1);
  if (!call || !isWholeObject(text.slice(call.index))) return false;
  // Models also make up the names of tools.
  return toolNames.includes(call[1] ?? "") || (call.index === 0 && call[2] === "arguments");
}

/** Allows one trailing character, since the object may close a list or a wrapper object. */
function isWholeObject(text: string): boolean {
  return [text, text.slice(0, -1)].some((json) => {
    try {
      return Boolean(JSON.parse(json));
    } catch {
      return false;
    }
  });
}
