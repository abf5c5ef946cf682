import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { type IgnoredFiles, ignoredToSend, MachineFiles, type Snapshotter, type Workspace } from "@fabro/git";
import {
  excerpt,
  machineNameOf,
  messageOf,
  notice,
  parseStageSelector,
  type RemoteReply,
  workingDirectoryOf,
} from "@fabro/protocol";
import { untilAborted } from "@fabro/system";
import PQueue from "p-queue";
import type { SupervisorPort } from "../ports.ts";
import { RunFailure } from "../results.ts";
import type { RunContext } from "../run-context.ts";
import { MACHINE_REPLACED } from "../state/replacements.ts";
import { artifactMatcher } from "./artifacts.ts";

/** Keeps the supervisor's mirror up to date with a workspace on a machine that has a disk of its own. */
export class RemoteDisk {
  readonly #run: RunContext;
  readonly #port: SupervisorPort;
  readonly #workspace: Workspace;
  readonly #files: MachineFiles;
  readonly #saves = new PQueue({ concurrency: 1 });
  readonly #failed = new AbortController();
  /** By working tree, the snapshot that the supervisor was given last. */
  readonly #saved = new Map<string, string>();
  #isOpen = false;
  /** By working tree, what became of its ignored files when they were last looked at. */
  readonly #ignored = new Map<string, IgnoredFiles>();
  readonly #machine: string;

  constructor(run: RunContext, workspace: Workspace, port: SupervisorPort) {
    this.#run = run;
    this.#port = port;
    this.#workspace = workspace;
    this.#machine = machineNameOf(run.spec.settings, hostname());
    this.#files = new MachineFiles(workspace, port.repositoryKey);
  }

  /** Aborts once a save has failed or the files are gone. The run must not go on then, since its steps could be lost. */
  get failure(): AbortSignal {
    return this.#failed.signal;
  }

  get isOpen(): boolean {
    return this.#isOpen && !this.failure.aborted;
  }

  /** Whether an earlier worker has left the run's files on this machine. */
  get hasFiles(): boolean {
    return this.#files.areThere;
  }

  /** Call when git has failed. If the files are gone, the worker crashes, and the next one is sent them again. */
  checkFilesAreThere(): void {
    if (this.#isOpen && !this.hasFiles)
      this.#failed.abort(new Error(`the run's files were deleted from ${this.#machine}`));
  }

  /** Gets the repository from the supervisor, and the workspace too if the run has one and this machine lacks it. */
  async open(options: Parameters<MachineFiles["open"]>[2], signal: AbortSignal): Promise<void> {
    const { spec, state, reporter } = this.#run;
    try {
      signal.throwIfAborted();
      const place = `${this.#workspace.directory} on ${this.#machine}`;
      const asking = this.#port.ask({ kind: "open", place, ...this.#files.inventory() });
      const { opened } = await untilAborted(asking, signal);
      if (!opened) throw new Error("the supervisor sent no repository");
      // Before the files, since with them in place the next worker would not know that they were replaced.
      if (state.hasWorkspace && !opened.isCurrent) this.#reportReplacement(opened.wasLost);
      await reporter.synced();
      this.#warn(await this.#files.open(opened, (pack) => this.#port.pathOf(pack), options));
      if (spec.settings.sandbox) writeFileSync(this.#workspace.sandboxMarker, "");
      for (const directory of [spec.source_directory, ...(state.hasWorkspace ? [workingDirectoryOf(spec)] : [])])
        mkdirSync(directory, { recursive: true });
      const message = `These git-ignored paths stay on your machine: ${excerpt(opened.leftBehind.join(", "), 400)}. If the run needs dependencies, install them in your settings, as in: [run.prepare] steps = [{ script = "npm ci" }]. Or list paths under [run.workspace] copy.`;
      if (!state.hasWorkspace && opened.leftBehind.length > 0)
        reporter.emit(notice("info", "ignored_not_copied", message));
      this.#isOpen = true;
    } catch (error) {
      signal.throwIfAborted();
      throw new RunFailure(
        `The run's files could not be sent to ${this.#machine}: ${messageOf(error)}`,
        "bootstrap_failed",
      );
    }
  }

  hasSaved(name: string, snapshot: string): boolean {
    return this.#saved.get(name) === snapshot;
  }

  /** Resolves once the supervisor has the snapshot of a working tree, its history, and `commits`. */
  save(name: string, snapshot: string, commits: readonly string[] = []): Promise<void> {
    return this.#saves.add(async () => {
      const pack = `${this.#port.pathOf("objects")}.out`;
      try {
        this.failure.throwIfAborted();
        const { request, onSaved } = await this.#files.pack({ name, snapshot, commits }, pack);
        if (request.hasPack) await this.#port.sendPack(pack);
        this.#warn((await this.#port.ask(request)).warnings);
        onSaved();
        this.#saved.set(name, snapshot);
      } catch (error) {
        this.checkFilesAreThere();
        this.#failed.abort(
          new RunFailure(`The run's files could not be brought back from ${this.#machine}: ${messageOf(error)}`),
        );
        throw this.failure.reason;
      } finally {
        rmSync(pack, { force: true });
      }
    });
  }

  /** Has the next snapshot hold the ignored files that may be what the run was for, since this machine will be cleaned. */
  async trackIgnored(snapshots: Snapshotter, withBuilds: boolean): Promise<void> {
    const files = await ignoredToSend(snapshots, { withBuilds, isArtifact: artifactMatcher(this.#run.spec) });
    this.#ignored.set(snapshots.workspace.directory, files);
    snapshots.track(files.sent);
  }

  rules(): Promise<RemoteReply> {
    return this.#port.ask({ kind: "rules" });
  }

  /** Call after the last save. `unsent` names other work that no save holds. Any such work keeps the directory. */
  async leave(unsent: readonly string[] = []): Promise<void> {
    const { reporter } = this.#run;
    const listed = (paths: readonly string[]): string => excerpt(paths.join(", "), 300);
    const ignored = [...this.#ignored.values()];
    const staying = [...unsent, ...ignored.flatMap(({ staying }) => staying)];
    if (staying.length > 0) {
      const message = `${this.#workspace.directory} on ${this.#machine} is not deleted, because these cannot be brought back: ${listed(staying)}. The limit is 1 GiB of git-ignored files, and no nested repository's commits.`;
      return reporter.emit(notice("warn", "remote_files_kept", message));
    }
    const dropped = ignored.flatMap(({ dropped }) => dropped);
    const message = `This build output is too large to bring back, and is deleted: ${listed(dropped)}. To keep some, name it under [run.artifacts] include.`;
    if (dropped.length > 0) reporter.emit(notice("warn", "remote_files_dropped", message));
    await reporter.synced();
    await this.#files.clean();
    await this.#port.ask({ kind: "cleaned" });
  }

  #warn(warnings: readonly string[] = []): void {
    for (const message of warnings) this.#run.reporter.emit(notice("warn", "remote_files", message));
  }

  /** Each agent whose calls were changing files when the last machine was lost must learn that they did not. */
  #reportReplacement(wasLost: boolean): void {
    const { reporter, runState, spec } = this.#run;
    const what = wasLost
      ? `The run's files are no longer on ${this.#machine}, so it gets them as they were last saved here.`
      : `Sending the run's files to ${this.#machine}.`;
    const message = what + (spec.settings.prepare?.length ? " Prepare steps run again." : "");
    reporter.emit(notice("info", MACHINE_REPLACED, message));
    const open = [...runState.steps.snapshots.values()].flatMap(({ openSteps }) => openSteps);
    for (const stage of runState.activeStages) {
      const lost = stage.steps.filter(({ number, undone }) => !undone && open.includes(number));
      if (stage.kind !== "agent" || lost.length === 0) continue;
      const text = `The machine that you were working on was lost, and you are on a new one. These calls were interrupted before their changes to files were saved, whatever their results say: ${lost.map(({ summary }) => summary).join("; ")}. The work of your earlier calls is here, apart from git-ignored files and running processes. Check the files, and redo what is missing.`;
      const properties = {
        steps: lost.map(({ number }) => number),
        text,
        visit: parseStageSelector(stage.id).visit ?? 1,
      };
      reporter.emit({ ...stage.scope, event: "agent.steps.lost", properties });
    }
  }
}
