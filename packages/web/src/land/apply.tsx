import { describeConflicts } from "@fabro/format";
import type { ApplyRequest, ApplyResult, RunSummary, UpdateResult } from "@fabro/protocol";
import { codeOf, excerpt, isFinished, plural } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { ulid } from "ulid";
import { client } from "../data/connection.ts";
import { useAction, useLoaded } from "../data/requests.ts";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { navigate } from "../ui/navigation.tsx";
import { APPLY, APPLY_WITH_MARKERS, UPDATE, withButtonNames } from "./button-names.ts";

const listed = (files: readonly string[]): string =>
  `${plural(files.length, "file")}: ${excerpt(files.join(", "), 400)}`;

function describeApply({ option }: ApplyRequest, { files, commit, branch, conflicts, notes }: ApplyResult): string[] {
  const done = commit
    ? `Committed to ${branch ?? "your detached HEAD"} as ${commit.slice(0, 12)}.`
    : files.length > 0
      ? `${option === "undo" ? "Put back" : "Applied"} ${listed(files)}`
      : "There was nothing more to apply.";
  return [
    done,
    ...(conflicts.length > 0 ? [`Resolve these conflicts:\n${describeConflicts(conflicts)}`] : []),
    ...notes,
  ];
}

function describeUpdate({ files, conflicts }: UpdateResult): string[] {
  if (files.length === 0) return ["The run has all of your commits already."];
  const resolving =
    conflicts.length > 0 ? [`The agent is resolving these conflicts:\n${describeConflicts(conflicts)}`] : [];
  return [`Updated the run, which changed ${listed(files)}`, ...resolving];
}

/** Buttons that bring a run's work into the checkout, or the checkout's commits into the run. With `pick`, an attempt's. */
export function ApplyButtons({ run, pick, onDone }: { run: RunSummary; pick?: true; onDone?(): void }): ReactNode {
  const { run_id } = run;
  const action = useAction();
  const [outcome, setOutcome] = useState<string[]>([]);
  const { value: status, reload } = useLoaded(() => client.request("getApplyStatus", [run_id]), run_id);
  const act = (work: () => Promise<string[]>): void =>
    action.run(async () => {
      setOutcome([]);
      setOutcome(await work().finally(reload));
      onDone?.();
    });
  const apply = (option?: ApplyRequest["option"]): void =>
    act(async () => {
      const body = { option, pick: option === "undo" ? undefined : pick };
      // A second undo would take back an earlier apply too.
      return describeApply(body, await client.request("applyRun", [run_id], { body, retries: option !== "undo" }));
    });
  const update = (): void =>
    act(async () => {
      const result = await client.request("updateRun", [run_id], { body: { id: ulid() } });
      if (result.run_id !== run_id) navigate(`/runs/${result.run_id}`);
      const unchecked = isFinished(run.status) && result.files.length > 0;
      return [...describeUpdate(result), ...(unchecked ? ["Its checks were not run again on these files."] : [])];
    });
  const refusal = codeOf(action.error) === "conflict" ? withButtonNames(action.error) : undefined;
  const button = (label: string, onClick: () => void, className?: string): ReactNode => (
    <GuardedButton className={className} disabled={action.isBusy} onClick={onClick}>
      {label}
    </GuardedButton>
  );
  return (
    <>
      <div className="bar wraps">
        {button(pick ? "Pick this one" : APPLY, () => apply(), "primary")}
        {isFinished(run.status) && button(pick ? "Pick and commit" : "Apply and commit", () => apply("commit"))}
        {(!pick || refusal?.includes(UPDATE)) && button(UPDATE, update)}
        {status?.is_applied && button("Undo the last apply", () => apply("undo"))}
        {refusal?.includes(APPLY_WITH_MARKERS) && button(APPLY_WITH_MARKERS, () => apply("3way"))}
      </div>
      {status?.is_applied && outcome.length === 0 && (
        <p className="facts">You have applied this run. Applying it again takes only what is new.</p>
      )}
      {action.isBusy && <p className="doing">working</p>}
      <Failure error={refusal ?? action.error} directory={run.source_directory} onRetry={action.retry} />
      <p className="verbatim outcome" aria-live="polite">
        {outcome.join("\n")}
      </p>
    </>
  );
}
