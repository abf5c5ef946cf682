import { fileURLToPath } from "node:url";
import type { Secret } from "@fabro/protocol";
import type { Sandbox } from "@fabro/sandbox";
import { execa } from "execa";
import type { Tool, ToolEnvironment, ToolOutcome } from "./tool.ts";

const WRITE_TIMEOUT_MS = 60_000;

export interface FileToolCall extends Pick<ToolEnvironment, "denyRules" | "checkout"> {
  name: string;
  args: unknown;
  home: string | undefined;
  fileHashes: [string, string][];
  maxOutputBytes: number | undefined;
  /** Needed to redact output before it is cut. The call has its own PID namespace, so the run cannot read these. */
  secrets: Secret[];
}

/** Runs a file tool in a sandboxed process, because a path check from outside could race with a symlink swap. */
export function inSandbox(tool: Tool, sandbox: Sandbox): Tool {
  if (tool.effect === "remote" && !sandbox.hasNetwork)
    return { ...tool, run: () => Promise.reject(new Error("The network is off in this sandbox.")) };
  if (!sandbox.isIsolated || (tool.effect !== "read" && tool.effect !== "write")) return tool;
  return {
    ...tool,
    async run(
      args,
      { cwd, home, signal, fileHashes, maxOutputBytes, redactor, denyRules, checkout },
    ): Promise<ToolOutcome> {
      const { rgPath } = await import("@vscode/ripgrep");
      const script = fileURLToPath(new URL("file-tool.mjs", import.meta.url));
      const { argv, ...where } = sandbox.wrap({
        argv: [process.execPath, script],
        cwd,
        env: { FABRO_RIPGREP: rgPath },
        alsoReadable: [process.execPath, script, rgPath],
        endsWithWorker: true,
      });
      const call: FileToolCall = {
        name: tool.name,
        args,
        home,
        fileHashes: [...fileHashes],
        maxOutputBytes,
        denyRules,
        checkout,
        secrets: redactor.secrets,
      };
      const { stdout } = await execa(argv[0], argv.slice(1), {
        ...where,
        extendEnv: false,
        input: JSON.stringify(call),
        // A write that is killed halfway could neither finish nor undo itself.
        ...(tool.effect === "write" ? { timeout: WRITE_TIMEOUT_MS } : { cancelSignal: signal }),
      }).catch(({ stderr }: { stderr?: string }) =>
        Promise.reject(new Error(`The tool could not run in the sandbox: ${stderr}`)),
      );
      return JSON.parse(stdout);
    },
  };
}
