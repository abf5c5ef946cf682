import { shownStages, workingStages } from "@fabro/format";
import { type RunState, summaryOf } from "@fabro/protocol";
import { lazy, type ReactNode, Suspense, useEffect, useState } from "react";
import { useChanges } from "../data/changes.ts";
import { useFollowing } from "../data/connection.ts";
import { RunFeed } from "../data/run-feed.ts";
import { Composer } from "../steering/composer.tsx";
import { QuestionCards } from "../steering/question-card.tsx";
import { Boundary } from "../ui/boundary.tsx";
import { Link } from "../ui/navigation.tsx";
import { Empty, Problem } from "../ui/parts.tsx";
import { toastEvent } from "../ui/toasts.tsx";
import { ChangedFiles } from "./changed-files.tsx";
import { Cost } from "./cost.tsx";
import { Graph } from "./graph.tsx";
import { RunHeader } from "./run-header.tsx";
import { StageList } from "./stage-list.tsx";
import { Transcript } from "./transcript.tsx";

const AskPanel = lazy(() => import("../ask/ask-panel.tsx"));
const VIEWS = ["Transcript", "Changes", "Cost"] as const;

function Run({ feed, state }: { feed: RunFeed; state: RunState }): ReactNode {
  const { runId, detail } = feed;
  const [view, setView] = useState<(typeof VIEWS)[number]>("Transcript");
  /** Until a stage is picked, the page follows the running stage. */
  const [picked, setPicked] = useState<string>();
  const [isAsking, setAsking] = useState(() => sessionStorage.getItem(`ask ${runId}`) === "true");
  useEffect(() => sessionStorage.setItem(`ask ${runId}`, String(isAsking)), [runId, isAsking]);
  const run = summaryOf(state, null);
  const stages = shownStages(state);
  const stageId = picked ?? (workingStages(state)[0] ?? stages.at(-1))?.id ?? "";
  const pick = (id: string | undefined): void => {
    setPicked(id);
    setView("Transcript");
  };

  return (
    <div className="run-page">
      <main className="run">
        <RunHeader run={run} state={state} detail={detail} isAsking={isAsking} onAsk={() => setAsking(!isAsking)} />
        <div className="work">
          <div className="side">
            <Graph state={state} selected={state.stages.get(stageId)?.nodeId} onPick={pick} />
            <StageList
              feed={feed}
              state={state}
              stages={stages}
              selected={stageId}
              isFollowing={picked === undefined}
              onPick={pick}
            />
          </div>
          <div className="focus">
            <nav className="tabs" aria-label="Views">
              {VIEWS.map((name) => (
                <button key={name} type="button" aria-current={name === view} onClick={() => setView(name)}>
                  {name}
                  {name === "Changes" && run.files_changed > 0 && <span className="count">{run.files_changed}</span>}
                </button>
              ))}
            </nav>
            {view === "Transcript" && <Transcript key={stageId} feed={feed} state={state} stageId={stageId} />}
            {view === "Changes" && <ChangedFiles runId={runId} version={state.lastSeq} />}
            {view === "Cost" && <Cost state={state} />}
            <QuestionCards state={state} />
            <Composer runId={runId} state={state} />
          </div>
        </div>
      </main>
      {isAsking && (
        <Boundary>
          <Suspense>
            <AskPanel runId={runId} onClose={() => setAsking(false)} />
          </Suspense>
        </Boundary>
      )}
    </div>
  );
}

export function RunPage({ runId }: { runId: string }): ReactNode {
  const [feed] = useState(() => new RunFeed(runId, toastEvent));
  useFollowing(feed);
  useChanges(feed.changes);
  useEffect(() => {
    addEventListener("focus", feed.refreshDetail);
    return () => removeEventListener("focus", feed.refreshDetail);
  }, [feed]);
  const { state, error } = feed;
  if (state && !error) return <Run feed={feed} state={state} />;
  return (
    <main>
      <Empty isLoading={!error}>
        <h1>{error ? "This run cannot be shown" : "Loading the run"}</h1>
        <Problem>{error}</Problem>
        {error && <Link to="/">Back to the board</Link>}
      </Empty>
    </main>
  );
}
