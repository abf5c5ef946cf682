import { isatty } from "node:tty";
import { type Environment, FabroError, plural, type Review } from "@fabro/protocol";
import { locateHome } from "@fabro/system";
import { reviewersAt } from "@fabro/workflow";
import { ulid } from "ulid";
import { findRun, namedServer } from "../connection/connect.ts";
import { confirm } from "../input/confirm.ts";
import { EXIT, type GlobalOptions, printEither, printProgress } from "../output.ts";
import { callerEnvironment } from "../submit/submission.ts";
import { firstOwnSeq } from "../tui/watch/watch-run.ts";
import { describingCost } from "../views/closing.ts";
import { isUnattended, watchOrDetach } from "./run.ts";
import { checkConflictsAreResolved } from "./update.ts";

interface CreateOptions extends GlobalOptions {
  force?: boolean;
  title?: string;
  body?: string;
  branch?: string;
  base?: string;
}

interface SyncOptions extends GlobalOptions {
  watch?: boolean;
  stop?: boolean;
  yes?: boolean;
  detach?: boolean;
  maxCost?: number;
}

/** Never send API keys to a server named with --server. */
const environment = (): Environment | undefined => (namedServer() ? undefined : callerEnvironment());

export async function create(selector: string, options: CreateOptions): Promise<void> {
  const { client, run } = await findRun(selector, "change_files");
  const { force, title, body, branch, base } = options;
  const opened = await client.request("createPullRequest", [run.run_id], {
    body: { env: environment(), force, title, body, branch, base },
  });
  if (opened.warning) printProgress(`warning: ${opened.warning}`, "yellow");
  const cost = await describingCost(client, run.run_id);
  if (cost && !options.quiet) printProgress(cost, "dim");
  printEither(options, opened, opened.html_url);
}

function describeItem({ kind, author, place, text }: Review["items"][number]): string {
  if (kind === "check") return `Failed check: ${text}`;
  const heading = kind === "commits" ? `Commits by ${author}:` : `${author}${place ? `, on ${place}` : ""}:`;
  return `${heading}\n${text.trim().replace(/^/gm, "    ")}`;
}

export async function sync(selector: string, options: SyncOptions): Promise<number> {
  const { client, run } = await findRun(selector, "change_files");
  const params = [run.run_id];
  const common = { env: environment(), reviewers: reviewersAt(locateHome(process.env).settings) };
  if (options.stop) {
    await client.request("unwatchReview", params);
    printEither(options, await client.request("getPullRequest", params), "The review is no longer watched.");
    return EXIT.ok;
  }
  await checkConflictsAreResolved(run);
  if (options.watch) {
    const outcome = await client.request("watchReview", params, { body: { ...common, max_cost_usd: options.maxCost } });
    printEither(options, outcome, outcome.review_watch ?? "");
    return EXIT.ok;
  }

  const { pull_request, items, ignored_authors } = await client.request("readReview", params, { body: common });
  for (const item of items) printProgress(describeItem(item));
  if (ignored_authors.length > 0)
    printProgress(
      `note: Comments by ${ignored_authors.join(", ")} are left out, since GitHub shows no write access for them.`,
      "yellow",
    );
  if (
    items.length > 0 &&
    !options.yes &&
    isatty(0) &&
    isatty(2) &&
    !(await confirm(`Give the agent ${plural(items.length, "item")}? [y/N] `))
  )
    throw new FabroError("usage", "Nothing was sent.");
  const body = {
    ...common,
    id: ulid(),
    keys: items.map(({ key }) => key),
    max_cost_usd: options.maxCost,
    unattended: isUnattended(options),
  };
  const { run_id } = items.length > 0 ? await client.request("syncReview", params, { body }) : { run_id: null };
  if (run_id === null) {
    printEither(
      options,
      { run_id },
      items.length > 0
        ? "Merged those commits into the run's workspace."
        : `Nothing is new on ${pull_request.html_url}`,
    );
    return EXIT.ok;
  }
  const exitCode = await watchOrDetach(
    client,
    client.summary(run_id),
    { ...options, isPublished: true },
    await firstOwnSeq(client, run_id),
  );
  if (options.detach || exitCode !== EXIT.ok) return exitCode;
  return (await client.request("getPullRequest", [run_id])).pull_request_error ? EXIT.failure : EXIT.ok;
}
