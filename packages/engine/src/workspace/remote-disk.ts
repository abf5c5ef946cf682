import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { ignoredResultsOf, MachineFiles, type Snapshotter, type Workspace } from "@fabro/git";
import { excerpt, messageOf, notice, parseStageSelector, type RemoteReply, workingDirectoryOf } from "@fabro/protocol";
import { untilAborted } from "@fabro/system";
import PQueue from "p-queue";
import type { SupervisorPort } from "../ports.ts";
import { RunFailure } from "../results.ts";
import type { RunContext } from "../run-context.ts";
import { MACHINE_REPLACED } from "../state/replacements.ts";

const MAX_IGNORED_RESULTS_BYTES = 2 ** 30;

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
  /** The working trees that hold ignored results which are too large to send. */
  readonly #keeping = new Set<string>();

  constructor(run: RunContext, workspace: Workspace, port: SupervisorPort) {
    this.#run = run;
    this.#port = port;
    this.#workspace = workspace;
    this.#files = new MachineFiles(workspace, port.repositoryKey);
  }

  /** Aborts with a RunFailure once a save has failed. The run must not go on then, since its steps could be lost. */
  get failure(): AbortSignal {
    return this.#failed.signal;
  }

  get isOpen(): boolean {
    return this.#isOpen && !this.failure.aborted;
  }

  /** Gets the repository from the supervisor, and the workspace too if the run has one and this machine lacks it. */
  async open(options: Parameters<MachineFiles["open"]>[2], signal: AbortSignal): Promise<void> {
    const { spec, state, reporter } = this.#run;
    try {
      const { opened } = await untilAborted(this.#port.ask({ kind: "open", ...this.#files.inventory() }), signal);
      if (!opened) throw new Error("the supervisor sent no repository");
      // Before the files, since with them in place the next worker would not know that they were replaced.
      if (state.hasWorkspace && !opened.isCurrent) this.#reportReplacement();
      await reporter.synced();
      this.#warn(await this.#files.open(opened, (pack) => this.#port.pathOf(pack), options));
      if (spec.settings.sandbox) writeFileSync(this.#workspace.sandboxMarker, "");
      for (const directory of [spec.source_directory, ...(state.hasWorkspace ? [workingDirectoryOf(spec)] : [])])
        mkdirSync(directory, { recursive: true });
      const message = `These git-ignored paths stay on your machine: ${excerpt(opened.leftBehind.join(", "), 400)}. Make what the run needs with [run.prepare] steps, or list it under [run.workspace] copy.`;
      if (!state.hasWorkspace && opened.leftBehind.length > 0)
        reporter.emit(notice("info", "ignored_not_copied", message));
      this.#isOpen = true;
    } catch (error) {
      signal.throwIfAborted();
      throw new RunFailure(
        `The run's files could not be sent to ${hostname()}: ${messageOf(error)}`,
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
        this.#warn((await this.#port.ask({ ...request, keepsFiles: this.#keeping.size > 0 })).warnings);
        onSaved();
        this.#saved.set(name, snapshot);
      } catch (error) {
        this.#failed.abort(
          new RunFailure(`The run's files could not be brought back from ${hostname()}: ${messageOf(error)}`),
        );
        throw this.failure.reason;
      } finally {
        rmSync(pack, { force: true });
      }
    });
  }

  /** Has the next snapshot hold the ignored files that may be what the run was for, since this machine will be cleaned. */
  async trackIgnoredResults(snapshots: Snapshotter): Promise<void> {
    const { directory } = snapshots.workspace;
    const { paths, bytes } = await ignoredResultsOf(snapshots);
    if (bytes <= MAX_IGNORED_RESULTS_BYTES) {
      this.#keeping.delete(directory);
      return snapshots.track(paths);
    }
    const message = `The run has made over 1 GiB of git-ignored files, which are not brought back: ${excerpt(paths.join(", "), 300)}. So ${directory} on ${hostname()} will not be deleted.`;
    if (!this.#keeping.has(directory)) this.#run.reporter.emit(notice("warn", "remote_files_kept", message));
    this.#keeping.add(directory);
  }

  rules(): Promise<RemoteReply> {
    return this.#port.ask({ kind: "rules" });
  }

  /** Call after the last save. Otherwise the supervisor sees to it. */
  async clean(): Promise<void> {
    if (this.#keeping.size > 0) return;
    await this.#run.reporter.synced();
    await this.#files.clean();
    await this.#port.ask({ kind: "cleaned" });
  }

  #warn(warnings: readonly string[] = []): void {
    for (const message of warnings) this.#run.reporter.emit(notice("warn", "remote_files", message));
  }

  /** Each agent whose calls were changing files when the last machine was lost must learn that they did not. */
  #reportReplacement(): void {
    const { reporter, runState } = this.#run;
    const message = `${hostname()} does not have the run's files, so it gets them as they were last saved here. Prepare steps run again.`;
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
