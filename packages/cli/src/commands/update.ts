import { describeConflicts, nameOf } from "@fabro/format";
import { checkNoMarkersLeft, workOf } from "@fabro/git";
import { excerpt, isFinished, plural, type RunSummary, shortId } from "@fabro/protocol";
import { ulid } from "ulid";
import { findRun, namedServer } from "../connection/connect.ts";
import { EXIT, type GlobalOptions, printEither, printProgress } from "../output.ts";
import { callerEnvironment } from "../submit/submission.ts";
import { firstOwnSeq } from "../tui/watch/watch-run.ts";
import { isUnattended, watchOrDetach } from "./run.ts";

/** Throws if the run has ended with the markers of an update in its files. */
export async function checkConflictsAreResolved(run: RunSummary): Promise<void> {
  const [work] = isFinished(run.status) && run.workspace && !namedServer() ? await workOf(run, process.env) : [];
  if (work) await checkNoMarkersLeft(run, work);
}

export async function update(
  selector: string,
  options: GlobalOptions & { onto?: string; detach?: boolean },
): Promise<number> {
  const { client, run } = await findRun(selector, "change_files");
  if (!isFinished(run.status) && !options.json)
    printProgress(`Waiting for ${nameOf(run)} to finish its round or command.`);
  const body = {
    id: ulid(),
    onto: options.onto,
    env: namedServer() ? undefined : callerEnvironment(),
    unattended: isUnattended({ detach: options.detach || options.json }),
  };
  const result = await client.request("updateRun", [run.run_id], { body });
  const { run_id, onto, files, conflicts } = result;
  const lines = [
    files.length > 0
      ? `Updated ${nameOf(run)} to ${onto.slice(0, 12)}, which changed ${plural(files.length, "file")}: ${excerpt(files.join(", "), 300)}`
      : `The files of ${nameOf(run)} have all of ${onto.slice(0, 12)} already.`,
    ...(conflicts.length > 0
      ? [`The agent of run ${shortId(run_id)} is resolving these conflicts:`, describeConflicts(conflicts)]
      : []),
  ];
  printEither(options, result, lines.join("\n"));
  if (isFinished(run.status) && run_id !== body.id && files.length > 0 && !options.json)
    printProgress("note: The run has ended, so its checks were not run again on these files.", "yellow");
  if (run_id !== body.id || options.detach || options.json) return EXIT.ok;
  const exitCode = await watchOrDetach(client, client.summary(run_id), options, await firstOwnSeq(client, run_id));
  if (exitCode === EXIT.ok) await checkConflictsAreResolved(await client.summary(run_id));
  return exitCode;
}
