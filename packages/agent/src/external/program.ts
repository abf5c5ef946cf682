import { setTimeout as delay } from "node:timers/promises";
import { excerpt, lastBytes, lastLines, messageOf, type Redactor } from "@fabro/protocol";
import { type HeldShell, KILL_GRACE_MS } from "@fabro/sandbox";
import { onLines } from "@fabro/system";

const MAX_STDERR_BYTES = 4096;
const LAST_OUTPUT_MS = 100;
/** Time for the program to save its session. */
const EXIT_GRACE_MS = 1000;
const MAX_LINE_BYTES = 64 * 2 ** 20;

/** A failure of the agent program itself, not of its provider. It fails the stage. */
export class ProgramFault extends Error {}

/** A running agent program. */
export class Program {
  readonly shell: HeldShell;
  readonly #name: string;
  readonly #fail: (fault: ProgramFault) => void;
  readonly #ended: AbortSignal;
  readonly #stderrEnded: Promise<unknown>;
  #stderr = "";
  #isClosing = false;

  constructor(
    name: string,
    shell: HeldShell,
    redactor: Redactor,
    ended: AbortSignal,
    fail: (fault: ProgramFault) => void,
  ) {
    this.shell = shell;
    this.#name = name;
    this.#fail = fail;
    this.#ended = ended;
    const redacting = redactor.stream();
    const keep = (text: string): void => {
      this.#stderr = lastBytes(this.#stderr + text, MAX_STDERR_BYTES);
    };
    shell.stdout.on("error", () => {});
    shell.stderr.setEncoding("utf8").on("error", () => {});
    shell.stderr.on("data", (text: string) => keep(redacting.push(text)));
    this.#stderrEnded = new Promise((ended) => shell.stderr.once("close", ended)).then(() => keep(redacting.flush()));
  }

  /** `what` follows the program's name. It waits a moment for the last of stderr, which usually says why. */
  async fault(what: string): Promise<ProgramFault> {
    await Promise.race([this.#stderrEnded, delay(LAST_OUTPUT_MS)]);
    const said = lastLines(this.#stderr, 10).trim();
    return new ProgramFault(`${this.#name} ${what}.${said && ` The end of its stderr:\n${said}`}`);
  }

  /** For a program that speaks JSON lines, and stays until it is closed. */
  listen<Incoming>(onMessage: (message: Incoming) => void): void {
    const fail = (what: string): void => void (this.#isClosing || this.fault(what).then(this.#fail));
    const { stdout, exited } = this.shell;
    let lineBytes = 0;
    stdout.on("data", (chunk: Buffer) => {
      lineBytes = chunk.includes("\n") ? 0 : lineBytes + chunk.length;
      if (lineBytes <= MAX_LINE_BYTES) return;
      stdout.destroy();
      fail("printed a line of over 64 MiB");
    });
    onLines(stdout, (line) => {
      if (this.#isClosing || line.trim() === "") return;
      try {
        onMessage(JSON.parse(line));
      } catch (error) {
        const cause = error instanceof SyntaxError ? "" : ` (${messageOf(error)})`;
        fail(`printed something other than its protocol${cause}: ${excerpt(line, 200)}`);
        this.#isClosing = true;
      }
    });
    void exited.then(({ exitCode, signal }) =>
      fail(signal ? `was ended by ${signal}` : `exited early, with code ${exitCode}`),
    );
  }

  /** Sends nothing once the session has ended: even a refusal would make the agent resume work. */
  send(message: object): void {
    if (!this.#ended.aborted) this.shell.stdin?.write(`${JSON.stringify(message)}\n`);
  }

  async close(isCleanExit: boolean): Promise<void> {
    const { stdin, exited } = this.shell;
    this.#isClosing = true;
    // Mid-turn, the program would take the end of stdin as the answer to its pending request.
    if (isCleanExit) {
      stdin?.end();
      await Promise.race([exited, delay(EXIT_GRACE_MS, undefined, { ref: false })]);
    }
    await this.shell.end(KILL_GRACE_MS);
  }
}
