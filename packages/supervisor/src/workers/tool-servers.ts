import type { ChildProcess } from "node:child_process";
import type { ControlMessage, WorkerMessage } from "@fabro/protocol";
import type { StartOwn } from "../own-processes.ts";
import type { Run } from "../runs/run.ts";
import { ownEnvironment, readSecrets } from "../storage/run-files.ts";

export type ToolsMessage = Extract<WorkerMessage, { type: `tools.${string}` }>;

const MAX_SERVERS = 64;

/** For one worker: an MCP server with fabro's own tools for each of its agents, in a process that is an ordinary client. */
export class ToolServers {
  readonly #run: Run;
  readonly #start: StartOwn;
  readonly #send: (message: ControlMessage) => void;
  readonly #servers = new Map<number, ChildProcess>();

  constructor(run: Run, start: StartOwn, send: (message: ControlMessage) => void) {
    this.#run = run;
    this.#start = start;
    this.#send = send;
  }

  receive(message: ToolsMessage): void {
    const { channel } = message;
    const stdin = this.#servers.get(channel)?.stdin;
    if (message.type === "tools.text")
      return void (message.text === undefined ? stdin?.end() : stdin?.write(message.text));
    const { id: run_id, state, files } = this.#run;
    const env = ownEnvironment(files);
    if (!state.spec.settings.fabro_tools || !env || stdin || this.#servers.size >= MAX_SERVERS)
      return this.#send({ type: "tools.text", channel });
    const server = this.#start("__run-tools");
    this.#servers.set(channel, server);
    // Not as its environment, which the run's commands could read through /proc.
    const { permissions, working_tree } = message;
    server.stdin?.write(`${JSON.stringify({ run_id, env, secrets: readSecrets(files), permissions, working_tree })}\n`);
    server.stdout?.setEncoding("utf8").on("data", (text: string) => this.#send({ type: "tools.text", channel, text }));
    server.once("close", () => {
      this.#servers.delete(channel);
      this.#send({ type: "tools.text", channel });
    });
  }

  close(): void {
    for (const { stdin } of this.#servers.values()) stdin?.end();
  }
}
