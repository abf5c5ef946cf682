import { codeOf, isFinished, type RunSummary } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import type { RunFeed } from "../data/run-feed.ts";
import { useStored } from "../data/stored.ts";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Problem } from "../ui/parts.tsx";

/** What `force` does about each refusal. */
const FORCED: Record<string, string | undefined> = {
  uncommitted_base: "Publish those changes of mine too",
  secret_in_work: "Leave out the files with a secret",
};

export function PullRequest({ run, feed }: { run: RunSummary; feed: RunFeed }): ReactNode {
  const { pull_request: opened, pull_request_error: lastError } = feed.detail ?? {};
  const [title, setTitle] = useStored(`title ${run.run_id}`, "");
  const [outcome, setOutcome] = useState("");
  const action = useAction(run.status.kind);
  const publish = (force?: true): void =>
    action.run(async () => {
      setOutcome("");
      const body = { title: (!opened && title.trim()) || undefined, force };
      const { warning = "" } = await client
        .request("createPullRequest", [run.run_id], { body })
        .finally(feed.refreshDetail);
      setOutcome(`The pull request has all of the run's work. ${warning}`);
    });
  const forced = FORCED[codeOf(action.error) ?? ""];
  if (!isFinished(run.status)) return <p className="facts">A pull request can be opened once the run has ended.</p>;
  return (
    <>
      <div className="bar wraps">
        {opened && /^https?:/.test(opened.html_url) ? (
          <a href={opened.html_url} rel="noreferrer">
            See #{opened.number}
          </a>
        ) : (
          <input
            aria-label="Title"
            placeholder="Title (optional)"
            maxLength={256}
            value={title}
            onChange={({ target }) => setTitle(target.value)}
          />
        )}
        <GuardedButton about={String(opened?.number)} disabled={action.isBusy} onClick={() => publish()}>
          {opened ? "Push the new work" : "Open the pull request"}
        </GuardedButton>
      </div>
      {action.isBusy && <p className="doing">working</p>}
      <Failure error={action.error} directory={run.source_directory} onRetry={action.retry} />
      {!action.error && !action.isBusy && <Problem>{lastError}</Problem>}
      {forced && <GuardedButton onClick={() => publish(true)}>{forced}</GuardedButton>}
      <p className="outcome" aria-live="polite">
        {outcome}
      </p>
    </>
  );
}
