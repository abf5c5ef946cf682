import { codeOf, isFinished, type RunSummary } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import type { RunFeed } from "../data/run-feed.ts";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { navigate } from "../ui/navigation.tsx";
import { Dialog, Scroller } from "../ui/parts.tsx";
import { titleOf } from "../ui/run-facts.tsx";
import { ApplyButtons } from "./apply.tsx";
import { DELETE_WORK, withButtonNames } from "./button-names.ts";
import { PullRequest } from "./pull-request.tsx";

function DeleteDialog({ run, onClose }: { run: RunSummary; onClose(): void }): ReactNode {
  const action = useAction();
  const isUnsaved = codeOf(action.error) === "work_not_saved";
  const remove = (): void =>
    action.run(async () => {
      await client.request("deleteRun", [run.run_id], { query: { force: isUnsaved }, retries: false });
      navigate("/", { replaces: true });
    });
  return (
    <Dialog title={`Delete “${titleOf(run)}”?`} onClose={onClose}>
      <p>
        Its history, its workspace and its branch are deleted for good. What you have applied stays in your checkout.
      </p>
      <Failure error={isUnsaved ? withButtonNames(action.error) : action.error} />
      <div className="bar end">
        <button type="button" onClick={onClose}>
          Keep it
        </button>
        <GuardedButton className="danger" about={String(isUnsaved)} onClick={remove}>
          {isUnsaved ? DELETE_WORK : "Delete the run"}
        </GuardedButton>
      </div>
    </Dialog>
  );
}

function TidyUp({ run }: { run: RunSummary }): ReactNode {
  const action = useAction(run.status.kind);
  const [isDeleting, setDeleting] = useState(false);
  const isArchived = run.status.kind === "archived";
  if (!isFinished(run.status) && run.status.kind !== "submitted")
    return <p className="facts">A run can be archived or deleted once it has ended.</p>;
  return (
    <>
      <div className="bar wraps">
        {isFinished(run.status) && (
          <GuardedButton
            about={String(isArchived)}
            onClick={() => action.run(() => client.request(isArchived ? "unarchiveRun" : "archiveRun", [run.run_id]))}
          >
            {isArchived ? "Unarchive" : "Archive"}
          </GuardedButton>
        )}
        <button type="button" onClick={() => setDeleting(true)}>
          Delete
        </button>
      </div>
      <Failure error={action.error} />
      {isDeleting && <DeleteDialog run={run} onClose={() => setDeleting(false)} />}
    </>
  );
}

/** Everything that can be done with a run's work. */
export function Land({ run, feed }: { run: RunSummary; feed: RunFeed }): ReactNode {
  return (
    <Scroller label="Land" className="panel land">
      {run.workspace ? (
        <>
          <section>
            <h2>Your checkout</h2>
            <p className="facts">
              Apply brings the run's work into {run.repository_root}, and changes nothing if there is a conflict. Update
              brings your commits into the run, whose agent resolves any conflicts. A commit goes on the branch that is
              checked out there.
            </p>
            <ApplyButtons run={run} />
          </section>
          <section>
            <h2>Pull request</h2>
            <PullRequest run={run} feed={feed} />
          </section>
        </>
      ) : (
        <p>
          {run.dry_run ? "This was a dry run" : `This run works in ${run.source_directory} itself`}, so there is nothing
          to apply.
        </p>
      )}
      <section>
        <h2>This run</h2>
        <TidyUp run={run} />
      </section>
    </Scroller>
  );
}
