import { Bubblewrap, Container, type Sandbox } from "@fabro/sandbox";
import { execa } from "execa";
import { runInContainer } from "./container-file-tools.ts";
import { callOf, fileToolPrograms, WRITE_TIMEOUT_MS } from "./file-tool-call.ts";
import type { Tool, ToolContext, ToolOutcome } from "./tool.ts";

/** The call has its own PID namespace, so the run cannot read the secrets that it is sent. */
async function runInBubblewrap(
  sandbox: Bubblewrap,
  tool: Tool,
  args: unknown,
  context: ToolContext,
): Promise<ToolOutcome> {
  const { script, programs } = await fileToolPrograms();
  const place = {
    cwd: context.cwd,
    env: programs,
    alsoReadable: [process.execPath, script, ...Object.values(programs)],
  };
  const { argv, ...where } = sandbox.wrap([process.execPath, script], place, true);
  const { stdout } = await execa(argv[0], argv.slice(1), {
    ...where,
    extendEnv: false,
    input: JSON.stringify({ id: 0, call: callOf(tool, args, context, context.redactor.secrets) }),
    // A write that is killed halfway could neither finish nor undo itself.
    ...(tool.effect === "write" ? { timeout: WRITE_TIMEOUT_MS } : { cancelSignal: context.signal }),
  }).catch(({ stderr }: { stderr?: string }) =>
    Promise.reject(new Error(`The tool could not run in the sandbox: ${stderr}`)),
  );
  return JSON.parse(stdout).outcome;
}

/** Runs a file tool in a sandboxed process, because a path check from outside could race with a symlink swap. */
export function inSandbox(tool: Tool, sandbox: Sandbox): Tool {
  if (tool.effect === "remote" && !sandbox.hasNetwork)
    return { ...tool, run: () => Promise.reject(new Error("The network is off in this sandbox.")) };
  if (tool.effect !== "read" && tool.effect !== "write") return tool;
  if (sandbox instanceof Bubblewrap)
    return { ...tool, run: (args, context) => runInBubblewrap(sandbox, tool, args, context) };
  if (sandbox instanceof Container)
    return { ...tool, run: (args, context) => runInContainer(sandbox, tool, args, context) };
  return tool;
}
