// A journal names the paths of the user's machine. A worker with a disk of its own works at other ones.
import { basename, dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import type { RunEvent, RunSpec } from "@fabro/protocol";
import { isInside } from "@fabro/system";

/** fabro's directory on this machine, whose `workers/<hash>/` holds this file. */
export const machineHome = (): string => join(fileURLToPath(new URL("../..", import.meta.url)), ".").replace(/\/$/, "");

const moved = (path: string, from: string, to: string): string =>
  isInside(path, from) ? join(to, relative(from, path)) : path;

export class Relocation {
  /** As the journal has it. */
  readonly spec: RunSpec;
  /** Holds the stand-in for the user's checkout. */
  readonly directory: string;
  /** The run's directory under `worktrees/`, in the journal and on this machine. */
  readonly #theirs: string;
  readonly #ours: string;

  constructor(spec: RunSpec) {
    this.spec = spec;
    this.#theirs = dirname(spec.workspace?.directory ?? "");
    this.#ours = join(machineHome(), "worktrees", basename(this.#theirs));
    this.directory = join(machineHome(), "checkouts", basename(this.#theirs));
  }

  /** An event of the journal, as this worker folds it. */
  inward<Event extends RunEvent>(event: Event): Event {
    if (event.event !== "run.created") return withPathsMoved(event, this.#theirs, this.#ours);
    const { repository_root: root = "", source_directory, workspace, settings } = this.spec;
    const checkout = join(this.directory, basename(workspace?.directory ?? ""));
    const deny_rules = settings.deny_rules?.map((rule) => ({
      ...rule,
      file: moved(rule.file, root, checkout),
      base: moved(rule.base, root, checkout),
    }));
    const properties = {
      ...event.properties,
      run_dir: join(machineHome(), "runs", event.run_id),
      repository_root: checkout,
      source_directory: moved(source_directory, root, checkout),
      workspace: workspace && { ...workspace, directory: moved(workspace.directory, this.#theirs, this.#ours) },
      settings: { ...settings, deny_rules },
    };
    return { ...event, properties };
  }

  /** An event of this worker, as it is journaled. */
  outward(event: RunEvent): RunEvent {
    return withPathsMoved(event, this.#ours, this.#theirs);
  }
}

function withPathsMoved<Event extends RunEvent>(event: Event, from: string, to: string): Event {
  const key = { "parallel.branch.started": "directory", "run.started": "worktree_dir" }[event.event as string];
  const path: unknown = key && Object(event.properties)[key];
  return key && typeof path === "string"
    ? { ...event, properties: { ...event.properties, [key]: moved(path, from, to) } }
    : event;
}
