// Quotes the lines that a steer's comments point at. It happens on acceptance, since the file may change before delivery.
import { posix } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { mayHoldSecrets } from "@fabro/format";
import { type FileVersion, MAX_VERSION_BYTES, versionOnDisk } from "@fabro/git";
import type { Environment, LineComment, RunState, SteerRequest } from "@fabro/protocol";
import {
  branchDirectoryOf,
  byteLength,
  excerpt,
  FabroError,
  filesRootOf,
  hasOwnDisk,
  keepHeadAndTail,
  MAX_COMMENTS_BYTES,
  plural,
  Redactor,
  selectorMatches,
} from "@fabro/protocol";
import type { Jobs } from "../jobs/jobs.ts";
import { redactorFor } from "../runs/redact-spec.ts";
import type { Run } from "../runs/run.ts";
import { secretHashesOf, secretsIn } from "../storage/secret-hashes.ts";

/** One line of a minified file can be megabytes. */
const MAX_QUOTE_BYTES = 16 * 1024;

function refuse(message: string): never {
  throw new FabroError("invalid_request", message);
}

function checkedPath(typed: string): string {
  const path = posix.normalize(typed);
  if (/^(?:\/|\.\.(?:\/|$))|(?:^|\/)\.git(?:\/|$)|\0/i.test(path))
    refuse(`"${excerpt(typed, 200)}" is not one of the run's files. Give a path from the root of the repository.`);
  return path;
}

function linesOf({ path, line, end_line = line, side }: LineComment, version: FileVersion, isRemote: boolean): string {
  const name = excerpt(path, 200);
  const when = side === "old" ? " before the run's changes" : "";
  if (version === undefined)
    return refuse(
      `The run ${when ? "had" : "has"} no regular file ${name}${when}. A path starts from the repository's root.${isRemote && !when ? " A file that is made on another machine shows here once its step has ended." : ""}`,
    );
  if (version === "too_large") return refuse(`${name} is over ${MAX_VERSION_BYTES / 2 ** 20} MiB, too large to quote.`);
  if (version.includes(0)) return refuse(`${name} is not a UTF-8 text file, so it has no lines to quote.`);
  const lines = new TextDecoder().decode(version).split(/\r?\n/);
  if (lines.at(-1) === "") lines.pop();
  if (end_line > lines.length) refuse(`${name} has ${plural(lines.length, "line")}${when}, so no line ${end_line}.`);
  return lines.slice(line - 1, end_line).join("\n");
}

/** The working tree of the one isolated branch in which a selected stage is running. */
function branchOf({ activeStages, fanOuts }: RunState, selector: string): string | undefined {
  const [stage, ...others] = [...activeStages].filter(({ id }) => selectorMatches(selector, id));
  return stage && others.length === 0 ? branchDirectoryOf(fanOuts, stage.scope) : undefined;
}

/** Throws `invalid_request` if a path or a line does not exist. `env` is that of a continuation: an ended run has none. */
export async function quoteComments(
  run: Run,
  request: Pick<SteerRequest, "comments" | "stage">,
  jobs: Jobs,
  env?: Environment,
): Promise<LineComment[]> {
  const summary = run.summary();
  const { workspace, workspace_ready, repository_root, source_directory } = summary;
  const checkout = repository_root ?? source_directory;
  const root = (request.stage && branchOf(run.state, request.stage)) || filesRootOf(summary);
  const comments = (request.comments ?? []).map((comment) => ({ ...comment, path: checkedPath(comment.path) }));
  const fromGit = comments.filter(
    ({ side, quote }) => quote === undefined && (side === "old" || (workspace && !workspace_ready)),
  );
  const versions = fromGit.length > 0 ? await jobs.run("fileVersions", summary, fromGit) : [];
  const versionOf = (comment: LineComment): FileVersion =>
    fromGit.includes(comment) ? versions[fromGit.indexOf(comment)] : versionOnDisk(root, comment.path);

  // The run's own redactor knows only the .env files at and above the directory that it was started in.
  const redactor = env ? redactorFor(run.state.spec, env) : new Redactor({});
  redactor.add(await jobs.run("secretsBelow", [...new Set([root, checkout])]));
  const hashes = secretHashesOf(run.files);
  const redact = (text: string): string => {
    redactor.add(secretsIn(text, hashes));
    return redactor.text(run.redact(text));
  };

  const quoted: LineComment[] = [];
  for (const comment of comments) {
    const lines = comment.quote ?? linesOf(comment, versionOf(comment), hasOwnDisk(run.state.spec.settings));
    const quote = mayHoldSecrets(comment.path) ? undefined : keepHeadAndTail(redact(lines), MAX_QUOTE_BYTES);
    quoted.push({ ...comment, text: comment.text && redact(comment.text), quote });
    // A long review must not hold up another run's steer.
    await nextTurn();
  }
  const bytes = byteLength(quoted.map(({ text = "", quote = "" }) => text + quote).join(""));
  if (bytes > MAX_COMMENTS_BYTES)
    refuse(
      `The comments and their lines are ${bytes} bytes, and the limit is ${MAX_COMMENTS_BYTES}. Send fewer at once.`,
    );
  return quoted;
}
