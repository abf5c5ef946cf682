import { briefStatus, isHeld, problemOf } from "@fabro/format";
import { isFinished, type RunDetail, type RunState, type RunSummary, shortId } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import { useStored } from "../data/stored.ts";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Link, useTitle } from "../ui/navigation.tsx";
import { Problem } from "../ui/parts.tsx";
import { Goal, RunBadge, RunFacts, titleOf } from "../ui/run-facts.tsx";
import { CancelDialog, CapDialog, ForkDialog } from "./run-dialogs.tsx";

/** What the CLI would have printed when the run was started from the form. */
function StartWarnings({ runId }: { runId: string }): ReactNode {
  const [warnings, setWarnings] = useStored<string[]>(`warnings ${runId}`, [], sessionStorage);
  return (
    warnings.length > 0 && (
      <div className="bar notice">
        <p className="verbatim">{warnings.join("\n")}</p>
        <button type="button" className="quiet end" aria-label="Dismiss the warnings" onClick={() => setWarnings([])}>
          ×
        </button>
      </div>
    )
  );
}

interface Props {
  run: RunSummary;
  state: RunState;
  detail: RunDetail | undefined;
  isAsking: boolean;
  onAsk(): void;
}

export function RunHeader({ run, state, detail, isAsking, onAsk }: Props): ReactNode {
  const { run_id, status, forked_from } = run;
  const [dialog, setDialog] = useState<"cancel" | "fork" | "cap">();
  const action = useAction(briefStatus(run));
  useTitle(titleOf(run));
  const close = (): void => setDialog(undefined);
  const start = (resume: boolean): void => action.run(() => client.request("startRun", [run_id], { body: { resume } }));
  const pauseOrGoOn = (): void =>
    run.passed_cap ? setDialog("cap") : action.run(() => client.control(run_id, isHeld(run) ? "unpause" : "pause"));

  return (
    <div className="run-header">
      <div className="bar name">
        <h1>{titleOf(run)}</h1>
        <RunBadge run={run} />
      </div>
      <Goal run={run} text={run.goal} />
      <div className="bar">
        <RunFacts run={run} before={[shortId(run_id), run.repository.name]} />
        {forked_from && (
          <Link to={`/runs/${forked_from}`} className="facts">
            from {shortId(forked_from)}
          </Link>
        )}
        {detail?.continued_by && (
          <Link to={`/runs/${detail.continued_by}`} className="facts">
            continued as {shortId(detail.continued_by)}
          </Link>
        )}
        {/^https?:/.test(detail?.pull_request?.html_url ?? "") && (
          <a href={detail?.pull_request?.html_url} rel="noreferrer" className="facts">
            Pull request #{detail?.pull_request?.number}
          </a>
        )}
      </div>
      <div className="bar actions">
        {status.kind === "submitted" && (
          <GuardedButton className="primary" onClick={() => start(false)}>
            Start
          </GuardedButton>
        )}
        {status.kind === "failed" && !detail?.continued_by && (
          <GuardedButton onClick={() => start(true)}>Resume</GuardedButton>
        )}
        {!isFinished(status) && status.kind !== "submitted" && (
          <GuardedButton about={String(isHeld(run))} onClick={pauseOrGoOn}>
            {run.passed_cap ? "Raise the cap" : isHeld(run) ? "Go on" : "Pause"}
          </GuardedButton>
        )}
        {!isFinished(status) && (
          <button type="button" onClick={() => setDialog("cancel")}>
            Cancel
          </button>
        )}
        <button type="button" disabled={state.checkpoints.length === 0} onClick={() => setDialog("fork")}>
          Fork
        </button>
        <button type="button" id="ask-fabro" aria-expanded={isAsking} onClick={onAsk}>
          <span aria-hidden="true">✦</span> Ask Fabro
        </button>
      </div>
      <Problem>
        {run.passed_cap ?? (run.loop ? `${run.loop} Correct it with a steer, and then go on.` : problemOf(run))}
      </Problem>
      <Failure error={action.error} directory={run.source_directory} onRetry={action.retry} />
      {detail?.pull_request_error && <p className="facts tone-red">The pull request is not up to date. See Land.</p>}
      <StartWarnings runId={run_id} />
      {dialog === "cap" && <CapDialog state={state} onClose={close} />}
      {dialog === "cancel" && <CancelDialog run={run} onClose={close} />}
      {dialog === "fork" && <ForkDialog state={state} onClose={close} />}
    </div>
  );
}
