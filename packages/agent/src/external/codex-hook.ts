import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { shellQuote } from "@fabro/protocol";
import { onLines } from "@fabro/system";
import type { ExternalCall } from "./calls.ts";
import type { Host } from "./external-agent.ts";

/** Seconds. The hook may wait for a person, and Codex lets a call through when its hook times out. */
const NO_TIMEOUT = 2_000_000;
/** Only exit code 2 blocks a call, so every failure must end in that. */
const SCRIPT = `trap "exit 2" PIPE
{ printf "%s " "$FABRO_HOOK_KEY"; tr -d "\\n"; echo; } >&3 && read -r verdict <&3 && [ "$verdict" = allow ] && exit 0
echo "\${verdict:-fabro did not answer.}" >&2; exit 2`;
export const HOOK_COMMAND = `bash -c ${shellQuote(`command exec 3<>"/dev/tcp/127.0.0.1/$FABRO_HOOK_PORT"; ${SCRIPT}`)} || exit 2`;
const HANDLER = `{type="command", command=${JSON.stringify(HOOK_COMMAND)}, timeout=${NO_TIMEOUT}}`;
export const HOOK_FLAGS = `--enable hooks -c ${shellQuote(`hooks.PreToolUse=[{matcher="^(Bash|mcp__.*)$", hooks=[${HANDLER}]}]`)}`;

interface HookInput {
  tool_use_id: string;
  tool_name: string;
  tool_input: unknown;
}

function callOf({ tool_use_id: id, tool_name: name, tool_input: args }: HookInput): ExternalCall {
  return name === "Bash"
    ? { id, nativeName: "commandExecution", name: "shell", arguments: args, effect: "process" }
    : { id, nativeName: "mcpToolCall", name, arguments: args, effect: "remote" };
}

/**
 * Codex does not ask about a command that its `.rules` allow or an MCP tool that it trusts, but it runs a PreToolUse
 * hook for both. That hook calls this loopback server, which a sandbox can reach. Returns the hook's variables.
 */
export async function serveHook({ session, transcript: { calls } }: Host): Promise<Record<string, string>> {
  const key = randomUUID();
  const verdictOn = async (json: string): Promise<string> => {
    const call = callOf(JSON.parse(json));
    calls.note(call);
    const refusal = await calls.permit(call.id);
    if (refusal === undefined) return "allow";
    // Codex says nothing more of a call that a hook blocks.
    calls.end(call.id, refusal, true);
    return `Refused. ${refusal.replaceAll("\n", " ")}`;
  };
  const server = createServer((socket) => {
    socket.on("error", () => {}).unref();
    onLines(socket, (line) => {
      if (!line.startsWith(`${key} `)) return void socket.destroy();
      verdictOn(line.slice(key.length)).then(
        (verdict) => session.signal.aborted || socket.end(`${verdict}\n`),
        () => socket.destroy(),
      );
    });
  });
  await once(server.listen({ port: 0, host: "127.0.0.1", signal: session.signal }), "listening");
  return { FABRO_HOOK_PORT: String((server.address() as AddressInfo).port), FABRO_HOOK_KEY: key };
}
