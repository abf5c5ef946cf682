import type { Client } from "@fabro/client";
import { isRepository, Repo, runRef } from "@fabro/git";
import { messageOf, type RunSummary, shortId } from "@fabro/protocol";
import { findRun, namedServer } from "../connection/connect.ts";
import { EXIT, type GlobalOptions, printJson, printProgress } from "../output.ts";

/** Acts on every run, even after an error. Returns a failure exit code if any action failed. */
async function forEachRun(
  selectors: string[],
  done: string,
  { json }: GlobalOptions,
  act: (client: Client, run: RunSummary) => Promise<unknown>,
): Promise<number> {
  const ids: string[] = [];
  const errors: { identifier: string; error: string }[] = [];
  for (const identifier of selectors) {
    try {
      const { client, run } = await findRun(identifier, done === "unarchived" ? "change" : "change_files");
      await act(client, run);
      ids.push(run.run_id);
      if (!json) printProgress(shortId(run.run_id));
    } catch (error) {
      errors.push({ identifier, error: messageOf(error) });
      if (!json) printProgress(`error: ${messageOf(error)}`, "red");
    }
  }
  if (json) printJson({ [done]: ids, errors });
  return errors.length > 0 ? EXIT.failure : EXIT.ok;
}

export function archive(selectors: string[], options: GlobalOptions): Promise<number> {
  return forEachRun(selectors, "archived", options, (client, run) => client.request("archiveRun", [run.run_id]));
}

export function unarchive(selectors: string[], options: GlobalOptions): Promise<number> {
  return forEachRun(selectors, "unarchived", options, (client, run) => client.request("unarchiveRun", [run.run_id]));
}

export function rm(selectors: string[], options: GlobalOptions & { force?: boolean }): Promise<number> {
  return forEachRun(selectors, "removed", options, async (client, run) => {
    await client.request("deleteRun", [run.run_id], { query: { force: options.force } });
    if (!options.json) await printKeptRefs(run);
  });
}

async function printKeptRefs({ workspace, repository_root: root }: RunSummary): Promise<void> {
  if (!workspace || root === null || namedServer() || !isRepository(root)) return;
  const checkout = new Repo(root, process.env);
  const notes = {
    kept: "The run's own commits stay",
    undo: "Your uncommitted files from before the apply stay",
  } as const;
  for (const kind of ["kept", "undo"] as const) {
    const refs = await checkout.lines(["for-each-ref", "--format=%(refname)", runRef(kind, workspace.branch)], {
      allow: [128],
    });
    if (refs.length > 0) printProgress(`note: ${notes[kind]} in your repository, at ${refs.join(", ")}`);
  }
}
