// Finds a run's secrets in the project's .env files, and keeps the push guard's list of secrets up to date.
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { committedAmong, committedPartOf, installPushGuard, Repo, setGuardedSecrets } from "@fabro/git";
import { hasKnownFormat, isEnvFile, looksLikePlaceholder, type Redactor, workingDirectoryOf } from "@fabro/protocol";
import { envFilesAbove, envFilesBelow, secretsInFiles } from "@fabro/system";
import type { RunContext } from "../run-context.ts";
import { ATTEMPT_DELAY_MS } from "./background-copies.ts";
import { helperEnvironment, workspaceOf } from "./open-workspace.ts";

const updates = new WeakMap<Redactor, Promise<void>>();

const hurries = new WeakMap<Redactor, AbortController>();

/** Aborted once something waits for the first update. */
function hurryOf({ redactor }: RunContext): AbortController {
  const hurry = hurries.get(redactor) ?? new AbortController();
  hurries.set(redactor, hurry);
  return hurry;
}

/** Adds the secrets in the project's .env files to the redactor. Call it again whenever those may have changed. */
export function loadSecrets(run: RunContext): void {
  const { redactor, spec } = run;
  const { source_directory: start, repository_root: root = start } = spec;
  const workspace = workspaceOf(run);
  /** Returns the newly added values. */
  const add = (files: readonly string[]): string[] => {
    const known = new Set(redactor.distinctValues);
    redactor.add(secretsInFiles([...new Set(files)]));
    return redactor.distinctValues.filter((value) => !known.has(value) && !hasKnownFormat(value));
  };
  const copied = workspace?.copiedPaths().filter(isEnvFile) ?? [];
  const fromUser = add([
    ...envFilesAbove(start, root),
    ...copied.map((path) => join(root, path)),
    // A file that the checkout gains later never reaches a workspace.
    ...(workspace && updates.has(redactor) ? [] : envFilesBelow(workspace ? root : start)),
  ]);
  const madeByRun = workspace
    ? add([
        ...copied.map((path) => join(workspace.directory, path)),
        ...envFilesAbove(workingDirectoryOf(spec), workspace.directory),
      ])
    : [];
  // An agent that sets up a project makes up values such as `change-me`, and uses them in the code too.
  redactor.makePublic(madeByRun.filter(looksLikePlaceholder));

  const update = (updates.get(redactor) ?? firstUpdate(run, fromUser)).then(
    () => workspace && setGuardedSecrets(workspace, redactor.guardedValues),
  );
  // A failure is ignored here, because the first command reports it through `secretsReady`.
  update.catch(() => {});
  updates.set(redactor, update);
}

async function firstUpdate(run: RunContext, values: readonly string[]): Promise<void> {
  const { git, repository_root: root } = run.spec;
  if (!git || root === undefined) return;
  const workspace = workspaceOf(run);
  const checkout = new Repo(root, helperEnvironment(run));
  const committed = await committedPartOf(workspace?.history ?? checkout, git.base_sha).catch(() => git.base_sha);
  // Values that are already committed are not secret. If the search fails, all stay secret.
  const searching = committedAmong(checkout, committed, values).catch(() => []);
  const publishing = searching.then((found) => run.redactor.makePublic(found));
  // Only commands need the push guard, so attempts send their first model requests before they install it.
  const { signal } = hurryOf(run);
  if (run.spec.group) await delay(ATTEMPT_DELAY_MS, undefined, { signal, ref: false }).catch(() => {});
  if (workspace) await installPushGuard(workspace, committed);
  await publishing;
}

export const hasLoadedSecrets = ({ redactor }: RunContext): boolean => updates.has(redactor);

/** Resolves once tools and commands may run. */
export async function secretsReady(run: RunContext): Promise<void> {
  hurryOf(run).abort();
  await updates.get(run.redactor);
}
