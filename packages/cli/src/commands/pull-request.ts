import { findRun, namedServer } from "../connection/connect.ts";
import { type GlobalOptions, printEither, printProgress } from "../output.ts";

export async function create(selector: string, options: GlobalOptions & { force?: boolean }): Promise<void> {
  const { client, run } = await findRun(selector, "change_files");
  const opened = await client.request("createPullRequest", [run.run_id], {
    body: {
      // Never send API keys to a server named with --server.
      env: namedServer() ? undefined : process.env,
      force: options.force,
    },
  });
  if (opened.warning) printProgress(`warning: ${opened.warning}`, "yellow");
  printEither(options, opened, opened.html_url);
}
