import { DAY_MS, formatClock, markOf } from "@fabro/format";
import { type Comparison, formatUsd, plural, type RunSummary } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { decodeTime } from "ulid";
import { useChanges } from "../data/changes.ts";
import { client, useFollowing } from "../data/connection.ts";
import { FleetFeed } from "../data/fleet-feed.ts";
import { useLoaded } from "../data/requests.ts";
import { viewOf } from "../run/views.ts";
import { Failure } from "../ui/failure.tsx";
import { Markdown } from "../ui/markdown.tsx";
import { Link } from "../ui/navigation.tsx";
import { Badge, Empty, LineCounts, Path, Scroller } from "../ui/parts.tsx";
import { ApplyButtons } from "./apply.tsx";

const MAX_FILES = 12;

function Attempt({
  attempt,
  run,
  onPicked,
}: {
  attempt: Comparison;
  run: RunSummary | undefined;
  onPicked(): void;
}): ReactNode {
  const { run_id, agent, verdict, files_changed, duration_ms, total_usd_micros, summary, status } = attempt;
  const key = `${run_id} ${files_changed} ${attempt.additions} ${attempt.deletions}`;
  const { value: { files = [] } = {} } = useLoaded(() => client.request("getChanges", [run_id]), key);
  return (
    <section className="attempt" aria-label={`Attempt ${attempt.attempt}`}>
      <div className="bar wraps">
        <h2>Attempt {attempt.attempt}</h2>
        <Badge mark={run ? markOf(run) : ["○", "dim"]}>{verdict}</Badge>
        {status.kind === "archived" && <span className="facts">archived</span>}
      </div>
      <p className="facts">
        {[agent, duration_ms !== null && formatClock(duration_ms), formatUsd(total_usd_micros)]
          .filter(Boolean)
          .join(" · ")}
      </p>
      <p>
        <Link to={`/runs/${run_id}`} onClick={() => viewOf(run_id).set("Changes")}>
          Review {plural(files_changed, "file")}
        </Link>{" "}
        <LineCounts {...attempt} />
      </p>
      <ul>
        {files.slice(0, MAX_FILES).map((file) => (
          <li key={file.path} className="bar">
            <Path path={file.path} /> <LineCounts {...file} />
          </li>
        ))}
      </ul>
      <div className="summary">
        <Markdown text={summary} />
      </div>
      {run && <ApplyButtons run={run} pick onDone={onPicked} />}
    </section>
  );
}

/** The attempts of a run's group, side by side. */
export function Attempts({ run }: { run: RunSummary }): ReactNode {
  // The group's id may come from a phone's clock.
  const [fleet] = useState(() => new FleetFeed(new Date(decodeTime(run.group?.id ?? "") - DAY_MS)));
  useFollowing(fleet);
  useChanges(fleet.changes);
  const runs = fleet.runs?.filter(({ group }) => group?.id === run.group?.id);
  const key = runs?.map(({ run_id, status, files_changed }) => [run_id, status.kind, files_changed]).sort();
  const { value, error, reload } = useLoaded(async () => runs && client.request("compareAttempts", [run.run_id]), key);
  return (
    <Scroller label="Attempts" className="panel wide">
      <p className="facts">Picking one applies it to {run.repository_root}, and cancels and archives the others.</p>
      <Failure error={error} />
      {!value && !error && <Empty isLoading>Comparing the attempts</Empty>}
      <div className="attempts">
        {value?.data.map((attempt) => (
          <Attempt
            key={attempt.attempt}
            attempt={attempt}
            run={runs?.find(({ run_id }) => run_id === attempt.run_id)}
            onPicked={reload}
          />
        ))}
      </div>
    </Scroller>
  );
}
