import { briefStages, problemOf } from "@fabro/format";
import { isFinished, type RunSummary, shortId } from "@fabro/protocol";
import { memo, type ReactNode } from "react";
import { Link } from "../ui/navigation.tsx";
import { Goal, RunBadge, RunFacts, titleOf } from "../ui/run-facts.tsx";

export const RunCard = memo(function RunCard({
  run,
  onSteer,
}: {
  run: RunSummary;
  onSteer(run: RunSummary): void;
}): ReactNode {
  const page = `/runs/${run.run_id}`;
  const [question] = run.open_questions;
  const remark = question ?? problemOf(run);
  const origin = run.forked_from ? `${run.is_continuation ? "continues" : "from"} ${shortId(run.forked_from)}` : "";
  return (
    <article className="card">
      <div className="bar">
        <h3>
          <Link to={page}>{titleOf(run)}</Link>
        </h3>
        <RunBadge run={run} />
      </div>
      <Goal run={run} text={run.title} />
      {remark && <p className={question ? "remark clamped asks" : "remark clamped"}>{remark}</p>}
      <div className="bar">
        <RunFacts run={run} before={[shortId(run.run_id), run.repository.name, origin, briefStages(run)]} />
        {question && (
          <Link to={page} className="button primary" aria-label={`Answer ${titleOf(run)}`}>
            Answer
          </Link>
        )}
        {!isFinished(run.status) && run.status.kind !== "blocked" && (
          <button type="button" aria-label={`Steer ${titleOf(run)}`} onClick={() => onSteer(run)}>
            Steer
          </button>
        )}
      </div>
    </article>
  );
});
