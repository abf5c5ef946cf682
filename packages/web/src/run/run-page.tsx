import { shownStages, workingStages } from "@fabro/format";
import { ASK_UNAVAILABLE_MESSAGES, type RunState, shortId, summaryOf, ULID_PATTERN } from "@fabro/protocol";
import { lazy, type ReactNode, Suspense, useEffect, useState } from "react";
import { useChanges } from "../data/changes.ts";
import { client, useFollowing } from "../data/connection.ts";
import { useLoaded } from "../data/requests.ts";
import { RunFeed } from "../data/run-feed.ts";
import { useStored, useValue } from "../data/stored.ts";
import { Attempts } from "../land/attempts.tsx";
import { Land } from "../land/land.tsx";
import { Review } from "../review/review.tsx";
import { Composer } from "../steering/composer.tsx";
import { outboxOf } from "../steering/outbox.ts";
import { QuestionCards } from "../steering/question-card.tsx";
import { Boundary } from "../ui/boundary.tsx";
import { Failure } from "../ui/failure.tsx";
import { Link, navigate } from "../ui/navigation.tsx";
import { Empty } from "../ui/parts.tsx";
import { toastEvent } from "../ui/toasts.tsx";
import { Cost } from "./cost.tsx";
import { Graph } from "./graph.tsx";
import { RunHeader } from "./run-header.tsx";
import { StageList } from "./stage-list.tsx";
import { Transcript } from "./transcript.tsx";
import { VIEWS, viewOf } from "./views.ts";

const AskPanel = lazy(() => import("../ask/ask-panel.tsx"));

function Stages({ feed, state }: { feed: RunFeed; state: RunState }): ReactNode {
  /** Until a stage is picked, the page follows the running stage. */
  const [picked, setPicked] = useStored<string | null>(`stage ${feed.runId}`, null, sessionStorage);
  const stages = shownStages(state);
  const stageId = picked ?? (workingStages(state)[0] ?? stages.at(-1))?.id ?? "";
  return (
    <div className="work">
      <div className="side">
        <Graph
          state={state}
          edgesTaken={feed.edgesTaken}
          selected={state.stages.get(stageId)?.nodeId}
          onPick={setPicked}
        />
        <StageList
          feed={feed}
          state={state}
          stages={stages}
          selected={stageId}
          isFollowing={picked === null}
          onPick={(id) => setPicked(id ?? null)}
        />
      </div>
      <Transcript key={stageId} feed={feed} state={state} stageId={stageId} />
    </div>
  );
}

function Run({ feed, state }: { feed: RunFeed; state: RunState }): ReactNode {
  const { runId, detail } = feed;
  const view = useValue(viewOf(runId));
  const [isAsking, setAsking] = useStored(`ask ${runId}`, false, sessionStorage);
  const run = summaryOf(state, null);
  const askObstacle = detail?.ask_fabro.unavailable_reason;

  return (
    <div className="run-page">
      <main className="run">
        <RunHeader run={run} state={state} detail={detail} isAsking={isAsking} onAsk={() => setAsking(!isAsking)} />
        <nav className="tabs" aria-label="Views">
          {VIEWS.filter((name) => name !== "Attempts" || run.group).map((name) => (
            <button key={name} type="button" aria-current={name === view} onClick={() => viewOf(runId).set(name)}>
              {name}
            </button>
          ))}
        </nav>
        <div className="focus">
          {detail?.continued_by && (view === "Changes" || view === "Land") && (
            <p className="notice">
              Run {shortId(detail.continued_by)} has taken over from this one. A continuation works on the same files,
              so its work is here too.
            </p>
          )}
          <Boundary key={view}>
            {view === "Transcript" && <Stages feed={feed} state={state} />}
            {view === "Changes" && <Review run={run} state={state} />}
            {view === "Attempts" && <Attempts run={run} />}
            {view === "Land" && <Land run={run} feed={feed} />}
            {view === "Cost" && <Cost state={state} />}
          </Boundary>
          <QuestionCards state={state} />
          <Composer feed={feed} />
        </div>
      </main>
      {isAsking && (
        <Boundary>
          <Suspense>
            <AskPanel
              runId={runId}
              obstacle={askObstacle ? ASK_UNAVAILABLE_MESSAGES[askObstacle] : undefined}
              onClose={() => setAsking(false)}
            />
          </Suspense>
        </Boundary>
      )}
    </div>
  );
}

function NoRun({ error }: { error: unknown }): ReactNode {
  return (
    <main>
      <Empty isLoading={!error}>
        <h1>{error ? "This run cannot be shown" : "Loading the run"}</h1>
        <Failure error={error} />
        {error !== undefined && <Link to="/">Back to the board</Link>}
      </Empty>
    </main>
  );
}

/** Keeps the box on the page while a continuation loads. */
function LoadingRun({ feed }: { feed: RunFeed }): ReactNode {
  return (
    <main className="focus loading-run">
      <Empty isLoading>
        <h1>Loading the run</h1>
      </Empty>
      <Composer feed={feed} />
    </main>
  );
}

function FollowedRun({ runId }: { runId: string }): ReactNode {
  const [feed] = useState(() => new RunFeed(runId, toastEvent));
  useFollowing(feed);
  useChanges(feed.changes);
  useEffect(() => {
    addEventListener("focus", feed.refreshDetail);
    return () => removeEventListener("focus", feed.refreshDetail);
  }, [feed]);
  const { state, error } = feed;
  if (state && !error) return <Run feed={feed} state={state} />;
  return !error && outboxOf(runId).isTakingOver ? <LoadingRun feed={feed} /> : <NoRun error={error} />;
}

/** Takes what the CLI takes: a short id, a name or `last`. */
function Redirect({ selector }: { selector: string }): ReactNode {
  const { value: run, error } = useLoaded(
    async () => client.resolve({ selector: decodeURIComponent(selector) }),
    selector,
  );
  useEffect(() => run && navigate(`/runs/${run.run_id}`, { replaces: true }), [run]);
  return <NoRun error={error} />;
}

export function RunPage({ selector }: { selector: string }): ReactNode {
  const isId = ULID_PATTERN.test(selector) && selector === selector.toUpperCase();
  return isId ? <FollowedRun runId={selector} /> : <Redirect selector={selector} />;
}
