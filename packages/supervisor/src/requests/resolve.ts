import { excerpt, FabroError, isFinished, type RunSummary, shortId, statusWord } from "@fabro/protocol";

export interface Selection {
  selector: string;
  /** Where the caller is, for `last`. */
  directory?: string;
  repository?: string;
  /** The caller will modify the run, so partial or ambiguous names are refused. */
  changing: boolean;
  /** The caller will modify files, so `last` and workflow names match only runs from the caller's location. */
  only_here?: boolean;
  any_attempt?: boolean;
}

const MAX_LISTED = 10;
const normalize = (name: string): string => name.toLowerCase().replace(/[-_\s]/g, "");

function ambiguous(selector: string, runs: readonly RunSummary[]): FabroError {
  const lines = runs
    .slice(0, MAX_LISTED)
    .map(({ run_id, status, title }) => `  ${run_id}  ${statusWord(status)}  ${excerpt(title, 50)}`);
  const more = runs.length > MAX_LISTED ? [`  and ${runs.length - MAX_LISTED} more`] : [];
  return new FabroError(
    "ambiguous_run",
    [`"${selector}" fits ${runs.length} runs. Name one by its id:`, ...lines, ...more].join("\n"),
  );
}

/** `runs` is newest first. */
export function resolveRun(
  runs: readonly RunSummary[],
  { selector, directory, repository, changing, only_here, any_attempt }: Selection,
): RunSummary {
  const newestOf = (fitting: readonly RunSummary[]): RunSummary | undefined => {
    const unfinished = fitting.filter(({ status }) => !isFinished(status));
    const distinct = new Set(unfinished.map(({ run_id, group }) => (any_attempt && group ? group.id : run_id)));
    if (changing && distinct.size > 1) throw ambiguous(selector, unfinished);
    return (changing ? unfinished[0] : undefined) ?? fitting[0];
  };
  const onlyOf = (fitting: readonly RunSummary[]): RunSummary | undefined => {
    if (fitting.length > 1) throw ambiguous(selector, fitting);
    return fitting[0];
  };
  const isHere = ({ source_directory, repository_root, workspace }: RunSummary): boolean =>
    source_directory === directory ||
    repository_root === repository ||
    (!!workspace && `${directory}/`.startsWith(`${workspace.directory}/`));
  const candidates = only_here ? runs.filter(isHere) : runs;
  const [id, wanted] = [selector.toUpperCase(), normalize(selector)];
  const workflowNames = (run: RunSummary): string[] => [normalize(run.workflow_slug), normalize(run.workflow_name)];

  const found =
    runs.find(({ run_id }) => run_id === id) ??
    (selector === "last" ? (runs.find(isHere) ?? candidates[0]) : undefined) ??
    newestOf(runs.filter(({ name }) => name === selector)) ??
    onlyOf(runs.filter(({ run_id }) => run_id.startsWith(id))) ??
    newestOf(candidates.filter((run) => workflowNames(run).includes(wanted))) ??
    newestOf(
      runs.filter((run) => !changing && wanted !== "" && workflowNames(run).some((name) => name.includes(wanted))),
    );
  if (found) return found;
  const elsewhere = selector === "last" ? runs[0] : runs.find((run) => workflowNames(run).includes(wanted));
  if (elsewhere) {
    const cause = `No run started here matches "${excerpt(selector, 80)}". The newest match was started in ${elsewhere.source_directory}.`;
    throw new FabroError("run_not_found", `${cause} Go there, or name it by its id: ${shortId(elsewhere.run_id)}`);
  }
  const message =
    runs.length === 0
      ? `There are no runs yet, so nothing matches "${excerpt(selector, 80)}". Start one with: fabro run WORKFLOW`
      : `No run matches "${excerpt(selector, 80)}". List runs with: fabro ps -a`;
  throw new FabroError("run_not_found", message);
}
