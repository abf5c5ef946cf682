import { createHash } from "node:crypto";
import { join } from "node:path";
import type { SupervisorPort } from "@fabro/engine";
import type { ControlMessage, RemoteReply, RemoteRequest } from "@fabro/protocol";
import { Transfer, untilAborted } from "@fabro/system";
import type { Outbox } from "../outbox.ts";
import type { Relocation } from "./relocation.ts";

export type RemoteMessage = Extract<ControlMessage, { type: "remote.reply" | "transfer.piece" | "transfer.ack" }>;

/** Requests and files between a worker with a disk of its own and the supervisor. */
export class SupervisorPipe implements SupervisorPort {
  readonly repositoryKey: string;
  readonly #outbox: Outbox;
  readonly #transfer: Transfer;
  readonly #waiting: ((reply: RemoteReply) => void)[] = [];

  constructor(outbox: Outbox, { spec, directory }: Relocation) {
    // The length tells the two kinds of hash apart.
    const repository = `${spec.repository_root} ${spec.git?.base_sha.length}`;
    this.repositoryKey = createHash("sha256").update(repository).digest("hex").slice(0, 16);
    this.#outbox = outbox;
    this.#transfer = new Transfer((message) => outbox.send(message), join(directory, ".transfer"));
  }

  async ask(request: RemoteRequest): Promise<RemoteReply> {
    this.#outbox.send({ type: "remote.request", request });
    const reply = await untilAborted(
      new Promise<RemoteReply>((resolve) => this.#waiting.push(resolve)),
      this.#outbox.stop,
    );
    if (reply.error !== undefined) throw new Error(reply.error);
    return reply;
  }

  sendPack(path: string): Promise<void> {
    return this.#transfer.send("objects", path, this.#outbox.stop);
  }

  pathOf(pack: "history" | "objects"): string {
    return this.#transfer.pathOf(pack);
  }

  receive(message: RemoteMessage): void {
    if (message.type === "remote.reply") this.#waiting.shift()?.(message);
    else this.#transfer.receive(message);
  }
}
