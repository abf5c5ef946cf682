import { PassThrough, Writable } from "node:stream";
import type { RunToolsPort } from "@fabro/engine";
import type { ToolsUser, WorkerMessage } from "@fabro/protocol";

/** Carries an agent's calls of fabro's own tools over the worker's pipes, since a worker may have no other way to the supervisor. */
export class RunTools implements RunToolsPort {
  readonly #send: (message: WorkerMessage) => void;
  readonly #outputs = new Map<number, PassThrough>();
  #opened = 0;

  constructor(send: (message: WorkerMessage) => void) {
    this.#send = send;
  }

  open(user: ToolsUser): ReturnType<RunToolsPort["open"]> {
    const channel = ++this.#opened;
    const stdout = new PassThrough();
    this.#outputs.set(channel, stdout);
    this.#send({ type: "tools.open", channel, ...user });
    const pass = (text: string | undefined, done: () => void): void => {
      this.#send({ type: "tools.text", channel, text });
      done();
    };
    const stdin = new Writable({
      decodeStrings: false,
      write: (text: string, _encoding, done) => pass(text, done),
      final: (done) => pass(undefined, done),
    });
    return { stdin: stdin.on("error", () => {}), stdout };
  }

  receive(channel: number, text: string | undefined): void {
    if (text !== undefined) return void this.#outputs.get(channel)?.write(text);
    this.#outputs.get(channel)?.end();
    this.#outputs.delete(channel);
  }
}
