import { runPath } from "@fabro/client/client";
import type { PullRequest } from "@fabro/protocol/reports";
import { findRun, namedServer } from "../connect.ts";
import { type GlobalOptions, printEither, printProgress } from "../output.ts";

export async function create(selector: string, options: GlobalOptions & { force?: boolean }): Promise<void> {
  const { client, run } = await findRun(selector, "change_files");
  const opened = await client.call<PullRequest>("POST", runPath(run.run_id, "pull_request"), {
    // Keys stay on this machine.
    env: namedServer() ? undefined : process.env,
    force: options.force,
  });
  if (opened.warning) printProgress(`warning: ${opened.warning}`, "yellow");
  printEither(options, opened, opened.html_url);
}
