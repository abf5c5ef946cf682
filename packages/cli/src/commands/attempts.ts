import type { Client } from "@fabro/client";
import { nameOf } from "@fabro/format";
import { codeOf, FabroError, isFinished, type RunSummary, shortId } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { findAttempts, forEachTarget } from "../connection/groups.ts";
import { EXIT, type GlobalOptions, printEither, printProgress } from "../output.ts";
import { comparisonOf, describeComparison } from "../views/comparison.ts";
import { type ApplyOptions, applyRun } from "./apply.ts";
import { cancelAndWait } from "./controls.ts";

export async function printComparison(
  client: Client,
  runs: readonly RunSummary[],
  options: GlobalOptions,
): Promise<void> {
  const attempts = await Promise.all(runs.map((run) => comparisonOf(client, run)));
  printEither(options, attempts, describeComparison(attempts));
  if (!options.json && !options.quiet)
    printProgress("\nTo see one: fabro diff RUN\nTo take one: fabro pick RUN", "cyan");
}

export async function compare(selector: string, options: GlobalOptions): Promise<void> {
  const { client, runs } = await findAttempts(selector, "read");
  await printComparison(client, runs, options);
}

/** A number is an attempt of the last group. A name or `last` would fit every attempt of its group. */
async function findPicked(selector: string): Promise<{ client: Client; run: RunSummary; runs: RunSummary[] }> {
  const isNumber = /^[1-9]\d?$/.test(selector);
  const { client, runs } = await findAttempts(isNumber ? "last" : selector, "change_files");
  const named = isNumber ? undefined : (await findRun(selector, "change_files")).run;
  const isMeant = named && (named.forked_from || named.run_id.startsWith(selector.toUpperCase()));
  const run = isMeant ? named : runs.find(({ group }) => isNumber && group?.attempt === Number(selector));
  if (run) return { client, run, runs };
  const choices = runs.map((each) => `  fabro pick ${shortId(each.run_id)}    # attempt ${each.group?.attempt}`);
  throw new FabroError("usage", ["Say which attempt to take:", ...choices].join("\n"));
}

/** The others are touched only once the work is applied. */
export async function pick(selector: string, options: ApplyOptions): Promise<number> {
  const { client, run, runs } = await findPicked(selector);
  const others = runs.filter(({ group }) => group?.attempt !== run.group?.attempt);
  const applied = await applyRun(client, run, [], options);
  const archived = await forEachTarget(others, async (other) => {
    if (!isFinished(other.status))
      await cancelAndWait(client, other.run_id).catch(
        (error: unknown) => codeOf(error) === "wrong_run_state" || Promise.reject(error),
      );
    await client.request("archiveRun", [other.run_id]);
    return () => {
      if (!options.json)
        printProgress(`${isFinished(other.status) ? "Archived" : "Cancelled and archived"} ${nameOf(other)}.`);
      return EXIT.ok;
    };
  });
  return Math.max(applied, archived);
}
