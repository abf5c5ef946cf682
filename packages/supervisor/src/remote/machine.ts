import { readFileSync } from "node:fs";
import { join } from "node:path";
import { isOnMachine, type MirroredRun, releaseMachine } from "@fabro/git";
import type { ControlMessage, Environment, LauncherSettings } from "@fabro/protocol";
import { withoutCredentials } from "@fabro/protocol";
import PQueue from "p-queue";
import type { Jobs } from "../jobs/jobs.ts";
import type { Run } from "../runs/run.ts";
import { type SpawnedWorker, spawnByCommand, spawnWhenReady } from "../workers/spawn-worker.ts";
import { afterBootstrap, bootstrapCommand } from "./bootstrap.ts";
import { MirrorLink } from "./mirror-link.ts";
import type { Sandboxes } from "./sandboxes.ts";

export interface MachineOptions {
  jobs: Jobs;
  sandboxes: Sandboxes;
  home: { root: string };
  build: { directory: string };
}

/** The machine of a run that shares no disk with the supervisor, over all of that run's workers. */
export class Machine {
  readonly #run: Run;
  readonly #options: MachineOptions;
  readonly #turns = new PQueue({ concurrency: 1 });

  constructor(run: Run, options: MachineOptions) {
    this.#run = run;
    this.#options = options;
  }

  launch(env: Environment): SpawnedWorker {
    const { id, state, files } = this.#run;
    const { command, daytona } = state.spec.settings.launcher as LauncherSettings;
    const bundle = readFileSync(join(this.#options.build.directory, "dist", "worker.json.gz"));
    const spawn = (prefix: readonly string[]): SpawnedWorker =>
      spawnByCommand([...prefix, ...bootstrapCommand(bundle)], withoutCredentials(env, {}))(files.workerLog);
    const launched = daytona
      ? spawnWhenReady(
          (signal) => this.#options.sandboxes.connect(id, daytona, env, signal).then(spawn),
          files.workerLog,
        )
      : spawn(command);
    return afterBootstrap(launched, bundle);
  }

  mirrorLinkFor(env: Environment): (send: (message: ControlMessage) => void) => MirrorLink {
    const { jobs, home } = this.#options;
    const mirrored = this.#mirrored(env);
    const inTurn = <Result>(work: () => Promise<Result>): Promise<Result> => this.#turns.add(work);
    const onCleaned = (): void => releaseMachine(mirrored);
    return (send) => new MirrorLink({ run: this.#run, mirrored, jobs, home: home.root, inTurn, onCleaned }, send);
  }

  /** The run is parked. */
  rest(): void {
    this.#options.sandboxes.stop(this.#run.id);
  }

  /** The run has ended. Only a worker knows that all has come back, so a machine that none has cleaned is kept. */
  async release(env: Environment): Promise<void> {
    const { id, state } = this.#run;
    const hasWork = state.hasWorkspace && (await this.#turns.add(async () => isOnMachine(this.#mirrored(env))));
    if (state.spec.settings.launcher?.daytona) this.#options.sandboxes.release(id, hasWork);
  }

  #mirrored(env: Environment): MirroredRun {
    const { workspace, repository_root, source_directory, git, settings } = this.#run.state.spec;
    if (!workspace || !git || repository_root === undefined)
      throw new Error("a machine with no shared disk needs a run with a workspace of its own");
    return {
      directory: workspace.directory,
      repositoryRoot: repository_root,
      start: source_directory,
      git,
      copy: settings.workspace_copy ?? [],
      env: withoutCredentials(env, {}),
    };
  }
}
