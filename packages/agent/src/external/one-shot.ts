import { setTimeout as delay } from "node:timers/promises";
import { HeadTailBuffer, NO_TOKENS } from "@fabro/protocol";
import type { ExternalAgent, Host, Message } from "./external-agent.ts";

const MAX_REPLY_BYTES = 2 ** 20;
/** A background process of the program may hold the pipe open. */
const LATE_OUTPUT_MS = 100;

/** `backend=exec`: any program that takes a prompt on stdin and replies on stdout. It remembers nothing. */
export class OneShot implements ExternalAgent {
  readonly via = { stopped: "prompt", finished: "prompt" } as const;
  readonly isTextOnly = true;
  readonly #host: Host;

  constructor(host: Host) {
    this.#host = host;
  }

  async open(): Promise<{ history: string }> {
    return { history: "" };
  }

  async historyAfter(): Promise<string> {
    return "";
  }

  async prompt(message: Message): Promise<"finished"> {
    const { launch, session, transcript } = this.#host;
    const program = await launch(session.command ?? "");
    const { stdin, stdout, exited } = program.shell;
    const reply = new HeadTailBuffer(MAX_REPLY_BYTES);
    const redacting = session.toolEnvironment.redactor.stream();
    stdout.setEncoding("utf8").on("data", (text: string) => reply.add(redacting.push(text)));
    const closed = new Promise((resolve) => stdout.once("close", resolve));
    stdin?.end(`${message.text}\n`);
    const { exitCode, signal } = await exited;
    await Promise.race([closed, delay(LATE_OUTPUT_MS)]);
    if (exitCode !== 0) throw await program.fault(signal ? `was ended by ${signal}` : `exited with code ${exitCode}`);
    // Exit code 0 is the only proof of delivery. After a failure, the steers go back to the buffer.
    message.confirmDelivery();
    reply.add(redacting.flush());
    transcript.say("text", String(reply).trim());
    transcript.meter.bill({ tokens: NO_TOKENS });
    return "finished";
  }
}
