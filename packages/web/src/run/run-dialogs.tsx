import { messageOf, type RunState, type RunSummary } from "@fabro/protocol";
import { type ReactNode, useEffect, useState } from "react";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import { AmountInput, amountIn } from "../ui/amount-input.tsx";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { navigate } from "../ui/navigation.tsx";
import { Dialog } from "../ui/parts.tsx";
import { titleOf } from "../ui/run-facts.tsx";

export function CancelDialog({ run, onClose }: { run: RunSummary; onClose(): void }): ReactNode {
  const action = useAction();
  // Closing the dialog must also stop a cancel that is being retried.
  const [closing] = useState(() => new AbortController());
  useEffect(() => () => closing.abort(), [closing]);
  const cancel = (): Promise<void> =>
    client.request("cancelRun", [run.run_id], { signal: closing.signal }).then(onClose);
  return (
    <Dialog title={`Cancel “${titleOf(run)}”?`} onClose={onClose}>
      <p>Its agents and commands are stopped. Its work so far is kept.</p>
      <Failure error={action.error} />
      <div className="bar end">
        <button type="button" onClick={onClose}>
          Let it run
        </button>
        <GuardedButton className="danger" onClick={() => action.run(cancel)}>
          {action.isBusy ? "Cancelling…" : "Cancel the run"}
        </GuardedButton>
      </div>
    </Dialog>
  );
}

export function ForkDialog({ state, onClose }: { state: RunState; onClose(): void }): ReactNode {
  const { runId, checkpoints, spec } = state;
  const [target, setTarget] = useState(`@${checkpoints.length}`);
  const action = useAction();
  const fork = async (): Promise<void> => navigate(`/runs/${(await client.fork(runId, target)).new_run_id}`);
  return (
    <Dialog title="Fork this run" onClose={onClose}>
      <p>
        {spec.in_place
          ? "The new run has the history up to that point. This run works in place, so the files are as they are now, and the fork can start only once this run has ended."
          : "The new run has the files and the history up to that point. You can steer it before you start it."}
      </p>
      <Failure error={action.error} />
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

const CAP_LABELS = { max_cost_usd: "Cost cap, in dollars", max_total_tokens: "Token cap" };

/** For a run that has paused at a spending cap. */
export function CapDialog({ state, onClose }: { state: RunState; onClose(): void }): ReactNode {
  const { caps } = state.billing;
  const action = useAction();
  const names = (["max_cost_usd", "max_total_tokens"] as const).filter((name) => caps[name] !== undefined);
  const raise = (form: FormData): Promise<void> => {
    const raised = Object.fromEntries(names.map((name) => [name, amountIn(String(form.get(name)))]));
    return client.control(state.runId, "unpause", raised).then(onClose);
  };
  return (
    <Dialog title="Raise the cap" onClose={onClose}>
      <form
        className="form"
        onSubmit={(event) => {
          event.preventDefault();
          const form = new FormData(event.currentTarget);
          action.run(() => raise(form));
        }}
      >
        <p>{state.passedCap}</p>
        {names.map((name) => (
          <label key={name} htmlFor={name}>
            {CAP_LABELS[name]}
            <AmountInput id={name} name={name} required defaultValue={caps[name]} />
          </label>
        ))}
        <Failure error={action.error && messageOf(action.error).replace(/ To go on: fabro .*/, "")} />
        <button type="submit" className="primary">
          Go on
        </button>
      </form>
    </Dialog>
  );
}
