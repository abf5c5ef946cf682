import { join } from "node:path";
import { type MirroredRun, transferDirectoryOf } from "@fabro/git";
import type { ControlMessage, RemoteReply, RemoteRequest, WorkerMessage } from "@fabro/protocol";
import { messageOf } from "@fabro/protocol";
import { readRules, removeTree, Transfer } from "@fabro/system";
import type { Jobs } from "../jobs/jobs.ts";
import type { Run } from "../runs/run.ts";

export type MirrorMessage = Extract<WorkerMessage, { type: "remote.request" | "transfer.piece" | "transfer.ack" }>;

export interface MirrorAccess {
  run: Run;
  mirrored: MirroredRun;
  jobs: Jobs;
  home: string;
  /** Runs work on the mirror after what came before, also for an earlier worker. */
  inTurn<Result>(work: () => Promise<Result>): Promise<Result>;
  onCleaned(): void;
}

/** Answers one worker that has a disk of its own: sends it the run's files, and stores those that it sends back. */
export class MirrorLink {
  readonly #access: MirrorAccess;
  readonly #send: (message: ControlMessage) => void;
  readonly #transfer: Transfer;
  readonly #closed = new AbortController();
  /** Why a piece of the next pack could not be written. */
  #writeError: unknown;

  constructor(access: MirrorAccess, send: (message: ControlMessage) => void) {
    this.#access = access;
    this.#send = send;
    this.#transfer = new Transfer(send, transferDirectoryOf(access.mirrored));
  }

  receive(message: MirrorMessage): void {
    if (message.type === "remote.request") {
      void this.#access
        .inTurn(() => this.#answer(message.request))
        .catch((error: unknown) => ({ error: messageOf(error) }))
        .then((reply) => this.#send({ type: "remote.reply", ...reply }));
      return;
    }
    try {
      this.#transfer.receive(message);
    } catch (error) {
      this.#writeError = error;
    }
  }

  giveWay(): void {
    this.#transfer.giveWay();
  }

  close(): void {
    this.#closed.abort();
  }

  async #answer(request: RemoteRequest): Promise<RemoteReply> {
    const { run, mirrored, jobs, home } = this.#access;
    this.#closed.signal.throwIfAborted();
    switch (request.kind) {
      case "rules":
        return readRules(mirrored.repositoryRoot, home);
      case "save":
        if (this.#writeError) throw this.#writeError;
        return { warnings: await jobs.run("saveToMirror", mirrored, request, this.#transfer.pathOf("objects")) };
      case "cleaned":
        this.#access.onCleaned();
        return {};
      case "open": {
        const directory = transferDirectoryOf(mirrored);
        const facts = { isMade: run.state.hasWorkspace, journal: run.files.journal };
        try {
          const opened = await jobs.run("openMirror", mirrored, request, facts);
          for (const pack of opened.packs) await this.#transfer.send(pack, join(directory, pack), this.#closed.signal);
          return { opened };
        } finally {
          await removeTree(directory);
        }
      }
    }
  }
}
