import { isHeld, needsPerson, problemOf } from "@fabro/format";
import type { RunDetail, RunState, RunSummary } from "@fabro/protocol";
import { ASK_UNAVAILABLE_MESSAGES, isFinished, shortId } from "@fabro/protocol";
import { type ReactNode, useId, useState } from "react";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Link, navigate, useTitle } from "../ui/navigation.tsx";
import { Dialog, Problem } from "../ui/parts.tsx";
import { RunBadge, RunFacts, titleOf } from "../ui/run-facts.tsx";

function CancelDialog({ run, onClose }: { run: RunSummary; onClose: () => void }): ReactNode {
  const action = useAction();
  return (
    <Dialog title={`Cancel ${titleOf(run)}?`} onClose={onClose}>
      <p>Its agents and commands are stopped. Its work so far is kept.</p>
      <Problem>{action.error}</Problem>
      <div className="bar end">
        <button type="button" onClick={onClose}>
          Let it run
        </button>
        <GuardedButton
          className="danger"
          onClick={() => action.run(() => client.control(run.run_id, "cancel").then(onClose))}
        >
          Cancel the run
        </GuardedButton>
      </div>
    </Dialog>
  );
}

function ForkDialog({ state: { runId, checkpoints }, onClose }: { state: RunState; onClose: () => void }): ReactNode {
  const [target, setTarget] = useState(`@${checkpoints.length}`);
  const action = useAction();
  const fork = async (): Promise<void> => navigate(`/runs/${(await client.fork(runId, target)).new_run_id}`);
  return (
    <Dialog title="Fork this run" onClose={onClose}>
      <p>The new run has the files and the history up to that point. You can steer it before you start it.</p>
      <Problem>{action.error}</Problem>
      <div className="bar end">
        <label>
          After{" "}
          <select value={target} onChange={(event) => setTarget(event.target.value)}>
            {checkpoints.toReversed().map(({ ordinal, node_name, visit }) => (
              <option key={ordinal} value={`@${ordinal}`}>{`${node_name}@${visit}`}</option>
            ))}
          </select>
        </label>
        <GuardedButton className="primary" onClick={() => action.run(fork)}>
          Create the fork
        </GuardedButton>
      </div>
    </Dialog>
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
  const [dialog, setDialog] = useState<"cancel" | "fork">();
  const action = useAction();
  const ask = detail?.ask_fabro;
  const whyNot = useId();
  useTitle(`${needsPerson(run) ? "? " : ""}${titleOf(run)}`);
  const close = (): void => setDialog(undefined);
  const start = (resume: boolean): void => action.run(() => client.request("startRun", [run_id], { body: { resume } }));
  const obstacle = ask?.unavailable_reason && ASK_UNAVAILABLE_MESSAGES[ask.unavailable_reason];

  return (
    <div className="run-header">
      <div className="bar">
        <h1>{titleOf(run)}</h1>
        <RunBadge run={run} />
        <div className="bar end">
          {status.kind === "submitted" && (
            <GuardedButton className="primary" onClick={() => start(false)}>
              Start
            </GuardedButton>
          )}
          {status.kind === "failed" && <GuardedButton onClick={() => start(true)}>Resume</GuardedButton>}
          {!isFinished(status) && status.kind !== "submitted" && (
            <GuardedButton
              about={String(isHeld(run))}
              onClick={() => action.run(() => client.control(run_id, isHeld(run) ? "unpause" : "pause"))}
            >
              {isHeld(run) ? "Go on" : "Pause"}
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
          <button
            type="button"
            id="ask-fabro"
            disabled={!ask?.available && !isAsking}
            aria-expanded={isAsking}
            aria-describedby={obstacle ? whyNot : undefined}
            onClick={onAsk}
          >
            <span aria-hidden="true">✦</span> Ask Fabro
          </button>
        </div>
      </div>
      {run.goal && (
        <p className="clamped" title={run.goal}>
          {run.goal}
        </p>
      )}
      <div className="bar">
        <RunFacts run={run} before={[shortId(run_id), run.repository.name]} />
        {forked_from && (
          <Link to={`/runs/${forked_from}`} className="facts">
            from {shortId(forked_from)}
          </Link>
        )}
        {/^https?:/.test(detail?.pull_request?.html_url ?? "") && (
          <a href={detail?.pull_request?.html_url} rel="noreferrer" className="facts">
            Pull request #{detail?.pull_request?.number}
          </a>
        )}
        {obstacle && (
          <p id={whyNot} className="facts end">
            Ask Fabro is off. {obstacle}
          </p>
        )}
      </div>
      <Problem>{action.error ?? problemOf(run) ?? detail?.pull_request_error}</Problem>
      {dialog === "cancel" && <CancelDialog run={run} onClose={close} />}
      {dialog === "fork" && <ForkDialog state={state} onClose={close} />}
    </div>
  );
}
