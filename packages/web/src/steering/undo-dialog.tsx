import { diffOfFiles, nameSteps } from "@fabro/format";
import type { RunState, StepState, UndoRequest } from "@fabro/protocol";
import { codeOf, filesOfSteps, isFinished, liveStageOf, messageOf, plural, stepsToUndo } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { ulid } from "ulid";
import { client } from "../data/connection.ts";
import { useAction, useLoaded } from "../data/requests.ts";
import { useStored } from "../data/stored.ts";
import { Failure } from "../ui/failure.tsx";
import { navigate } from "../ui/navigation.tsx";
import { Collapsible, Dialog, Diff } from "../ui/parts.tsx";

function StepDiff({ runId, step }: { runId: string; step: StepState }): ReactNode {
  const load = async (): Promise<string> =>
    new TextDecoder().decode(await client.download("getStepDiff", [runId, `${step.number}`]));
  const { value, error } = useLoaded(load, step.changes.length);
  if (error) return <Failure error={error} />;
  return value ? (
    <Diff lines={diffOfFiles(value)} />
  ) : (
    <p className="output">{value === "" ? "No file." : "Reading the changes"}</p>
  );
}

/** Says what an undo from `step` takes back, and sends it. */
export function UndoDialog({
  state,
  step,
  onClose,
}: {
  state: RunState;
  step: StepState;
  onClose: () => void;
}): ReactNode {
  const { runId } = state;
  const [text, setText] = useStored(`undo ${runId}`, "");
  const [hasConflict, setConflict] = useState(false);
  /** Kept until the supervisor answers, so that a second click after a lost reply is the same undo. */
  const [id, setId] = useState(() => ulid());
  const { isBusy, error, run, retry } = useAction();
  const stage = liveStageOf(state, step);
  const steps = stepsToUndo(stage?.steps ?? state.steps.all.values(), step.number);
  const fate = isFinished(state.phase) ? "This run keeps its files." : "This run is cancelled, and keeps its files.";

  async function undo(request: UndoRequest): Promise<void> {
    try {
      const { new_run_id } = await client.undo(runId, {
        ...request,
        id,
        from_step: step.number,
        text: text.trim() || undefined,
      });
      setText("");
      onClose();
      if (new_run_id) navigate(`/runs/${new_run_id}`);
    } catch (failure) {
      if (codeOf(failure)?.startsWith("undo_")) setId(ulid());
      setConflict(codeOf(failure) === "undo_conflict");
      throw failure;
    }
  }

  return (
    <Dialog title={`Undo from step ${step.number}`} onClose={onClose}>
      <p>
        This takes back {nameSteps(steps.map(({ number }) => number))}, with changes to{" "}
        {plural(filesOfSteps(steps).length, "file")}.{stage ? "" : ` It starts a new run from there. ${fate}`} Ignored
        files, and effects outside the workspace such as a push, stay as they are.
      </p>
      <Collapsible summary={`What step ${step.number} changed`}>
        {() => <StepDiff runId={runId} step={step} />}
      </Collapsible>
      <div className="composer">
        <Failure
          error={hasConflict && error ? messageOf(error).replace("use --force", "choose Force the undo") : error}
          directory={state.spec.source_directory}
          onRetry={retry}
        />
        <div className="box">
          <textarea
            aria-label="What to do instead"
            placeholder="What to do instead. If this is empty, the agent waits for a steer"
            rows={2}
            value={text}
            onChange={(event) => setText(event.target.value)}
          />
          <div className="bar">
            <span className="hint" />
            {hasConflict && (
              <button type="button" onClick={() => run(() => undo({ force: true }))}>
                Force the undo
              </button>
            )}
            <button type="button" className="primary" onClick={() => run(() => undo({}))}>
              {isBusy ? "Undoing…" : "Undo"}
            </button>
          </div>
        </div>
      </div>
    </Dialog>
  );
}
