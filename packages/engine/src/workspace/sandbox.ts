import { existsSync } from "node:fs";
import { hostname } from "node:os";
import { dirname } from "node:path";
import { outputsOf, sandboxPlanOf } from "@fabro/git";
import { hasOwnDisk, messageOf, notice } from "@fabro/protocol";
import {
  Bubblewrap,
  bubblewrapProblem,
  Container,
  ContainerInventory,
  LOCAL,
  type Sandbox,
  type SandboxPlan,
} from "@fabro/sandbox";
import { untilAborted } from "@fabro/system";
import { RunFailure } from "../results.ts";
import type { RunContext } from "../run-context.ts";
import { CONTAINER_REPLACED } from "../state/replacements.ts";
import { workspaceOf } from "./open-workspace.ts";

/** A pull or a build prints many lines a second. */
const PROGRESS_EVERY_MS = 2000;

const made = new WeakMap<RunContext["spec"], Map<string, Sandbox>>();

export const outputDirectoryOf = ({ spec, runDirectory }: RunContext): string => outputsOf(spec, runDirectory);

function makeSandbox(run: RunContext, plan: SandboxPlan, isBranch: boolean): Sandbox {
  const { container } = plan.bounds;
  if (!container) return new Bubblewrap(plan);
  let shownAt = Number.NEGATIVE_INFINITY;
  return new Container(plan, container, {
    parent: isBranch ? containerAt(run) : undefined,
    onWarning: (message) => run.reporter.emit(notice("warn", "container", message)),
    onProgress(line) {
      if (performance.now() - shownAt < PROGRESS_EVERY_MS || line.trim() === "") return;
      shownAt = performance.now();
      run.reporter.emit(notice("info", "container_image", line.slice(0, 200)));
    },
  });
}

/** The sandbox around the workspace. An isolated branch at `directory` sees only its own files. */
export function sandboxAt(run: RunContext, directory = run.spec.workspace?.directory): Sandbox {
  const { spec, env, runDirectory, state } = run;
  const bounds = spec.settings.sandbox;
  if (!bounds || state.isDryRun) return LOCAL;
  const known = made.get(spec) ?? new Map<string, Sandbox>();
  made.set(spec, known);
  const sandbox =
    known.get(directory ?? "") ??
    makeSandbox(
      run,
      sandboxPlanOf({ spec, env, runDirectory, bounds }, workspaceOf(run, directory)),
      directory !== spec.workspace?.directory,
    );
  known.set(directory ?? "", sandbox);
  return sandbox;
}

function containerAt(run: RunContext, directory?: string): Container | undefined {
  const sandbox = run.spec.settings.sandbox?.container && sandboxAt(run, directory);
  return sandbox instanceof Container ? sandbox : undefined;
}

const asFailure = (error: unknown): Promise<never> =>
  Promise.reject(new RunFailure(messageOf(error), "sandbox_init_failed"));

/** Fails the run if this machine lacks its directories or sandbox. It may have been submitted from another. */
export async function checkMachine({ spec, env, runDirectory, state }: RunContext): Promise<void> {
  const { launcher, sandbox } = spec.settings;
  const shared = hasOwnDisk(spec.settings) ? [] : [spec.source_directory, ...(launcher ? [dirname(runDirectory)] : [])];
  const missing = shared.find((path) => !existsSync(path));
  if (missing && (launcher || !state.hasWorkspace)) {
    const cause = launcher
      ? `The launcher "${launcher.name}" has to reach a machine that shares it, at the same path, or have shared_disk = false.`
      : "";
    throw new RunFailure(
      `${missing} is not there on ${hostname()}, where the worker runs. ${cause}`.trim(),
      "bootstrap_failed",
    );
  }
  if (!sandbox || state.isDryRun) return;
  // An earlier worker's containers stop by themselves, but nothing may change files once this one goes on.
  await ContainerInventory.ofRun(spec, runDirectory, env)?.stopAll().catch(asFailure);
  const problem = !sandbox.container && (await bubblewrapProblem(env));
  if (problem) throw new RunFailure(problem, "sandbox_init_failed");
}

/** Starts the run's container or an isolated branch's before any stage needs it, so that no interrupt waits for that. */
export async function startContainer(run: RunContext, signal: AbortSignal, directory?: string): Promise<void> {
  const container = containerAt(run, directory);
  if (!container) return;
  if (directory === undefined && run.state.preparedSteps > 0 && !(await container.isListed("all").catch(asFailure))) {
    run.reporter.emit(
      notice("info", CONTAINER_REPLACED, "The run gets a new container, so its prepare steps run again."),
    );
    await run.reporter.synced();
  }
  await untilAborted(container.start(), signal).catch((error: unknown) =>
    signal.aborted ? Promise.reject(error) : asFailure(error),
  );
}

const warnOfLeftover = ({ reporter }: RunContext, error: unknown): void =>
  reporter.emit(notice("warn", "container", `${messageOf(error)} To try again later: fabro system prune`));

/** Does nothing unless this worker has used a container for that isolated branch. */
export async function removeBranchContainer(run: RunContext, directory: string | undefined): Promise<void> {
  const known = made.get(run.spec);
  const sandbox = directory && directory !== run.spec.workspace?.directory ? known?.get(directory) : undefined;
  if (!(sandbox instanceof Container)) return;
  known?.delete(directory ?? "");
  await sandbox.remove().catch((error: unknown) => warnOfLeftover(run, error));
}

/** At the end of the run. */
export async function closeContainers(run: RunContext): Promise<void> {
  const { spec, env, runDirectory, reporter } = run;
  const inventory = ContainerInventory.ofRun(spec, runDirectory, env);
  if (!inventory) return;
  const used = [...(made.get(spec)?.values() ?? [])].filter((sandbox) => sandbox instanceof Container);
  try {
    await Promise.all(used.map((container) => container.stop()));
    if (!spec.settings.sandbox?.container?.preserve) await inventory.removeAll();
    else if (used[0]) reporter.emit(notice("info", "container", `The container ${used[0].name} is stopped and kept.`));
  } catch (error) {
    warnOfLeftover(run, error);
  }
}
