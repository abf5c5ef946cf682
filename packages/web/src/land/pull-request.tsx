import { isFinished, messageOf, type RunSummary } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { client } from "../data/connection.ts";
import { useAction } from "../data/requests.ts";
import type { RunFeed } from "../data/run-feed.ts";
import { useStored } from "../data/stored.ts";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Problem } from "../ui/parts.tsx";
import { PUBLISH_ANYWAY, withButtonNames } from "./button-names.ts";

export function PullRequest({ run, feed }: { run: RunSummary; feed: RunFeed }): ReactNode {
  const { pull_request: opened, pull_request_error: lastError } = feed.detail ?? {};
  const [title, setTitle] = useStored(`title ${run.run_id}`, "");
  const [outcome, setOutcome] = useState("");
  const action = useAction(run.status.kind);
  const publish = (overrule?: string): void =>
    action.run(async () => {
      setOutcome("");
      const body = { title: (!opened && title.trim()) || undefined, overrule };
      const { warning = "" } = await client
        .request("createPullRequest", [run.run_id], { body })
        .finally(feed.refreshDetail);
      setOutcome(`The pull request is up to date. ${warning}`);
    });
  const refusal = action.error ? withButtonNames(action.error) : "";
  const canForce = refusal.includes(PUBLISH_ANYWAY);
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
      <Failure error={canForce ? refusal : action.error} directory={run.source_directory} onRetry={action.retry} />
      {!action.error && !action.isBusy && lastError && <Problem>The last try failed: {lastError}</Problem>}
      {canForce && <GuardedButton onClick={() => publish(messageOf(action.error))}>{PUBLISH_ANYWAY}</GuardedButton>}
      <p className="outcome" aria-live="polite">
        {outcome}
      </p>
    </>
  );
}
