import { DAY_MS, matchesFilter, needsPerson, searchTextOf } from "@fabro/format";
import { isFinished, type RunSummary } from "@fabro/protocol";
import { type ReactNode, useMemo, useState } from "react";
import { useChanges } from "../data/changes.ts";
import { useFollowing } from "../data/connection.ts";
import { FleetFeed } from "../data/fleet-feed.ts";
import { useStored } from "../data/stored.ts";
import { Failure } from "../ui/failure.tsx";
import { Link, useTitle } from "../ui/navigation.tsx";
import { Empty, useMore } from "../ui/parts.tsx";
import { RunCard } from "./run-card.tsx";
import { SteerDialog } from "./steer-dialog.tsx";

const COLUMNS: { title: string; ifEmpty: string; holds(run: RunSummary): boolean }[] = [
  { title: "Needs you", ifEmpty: "Nothing is waiting for you.", holds: needsPerson },
  {
    title: "Running",
    ifEmpty: "Nothing is running.",
    holds: ({ status }) => status.kind === "running" || status.kind === "starting",
  },
  { title: "Queued", ifEmpty: "Nothing is queued.", holds: ({ status }) => !isFinished(status) },
  { title: "Ended", ifEmpty: "Nothing has ended.", holds: () => true },
];

interface ColumnProps {
  title: string;
  ifEmpty: string;
  runs: RunSummary[];
  onSteer(run: RunSummary): void;
}

function Column({ title, ifEmpty, runs, onSteer }: ColumnProps): ReactNode {
  const [count, more] = useMore(runs.length, 25, "more");
  return (
    <section className="column" aria-label={title}>
      <h2>
        {title} <span className="count">{runs.length}</span>
      </h2>
      {runs.length === 0 && <p className="none">{ifEmpty}</p>}
      {runs.slice(0, count).map((run) => (
        <RunCard key={run.run_id} run={run} onSteer={onSteer} />
      ))}
      {more}
    </section>
  );
}

export function Board(): ReactNode {
  const [days, setDays] = useStored("board days", 7, sessionStorage);
  const [filter, setFilter] = useStored("board filter", "", sessionStorage);
  const [steered, setSteered] = useState<RunSummary>();
  const feed = useMemo(() => new FleetFeed(days > 0 ? new Date(Date.now() - days * DAY_MS) : undefined), [days]);
  useFollowing(feed);
  useChanges(feed.changes);
  useTitle("Runs");
  const { runs, error } = feed;
  const isFiltered = filter.trim() !== "";
  const shown = runs?.filter((run) => !isFiltered || matchesFilter(searchTextOf(run), filter)) ?? [];
  const places = shown.map((run) => COLUMNS.find(({ holds }) => holds(run)));

  return (
    <main className="board">
      <div className="bar wraps">
        <h1>Runs</h1>
        <input
          type="search"
          aria-label="Filter"
          placeholder="Filter"
          value={filter}
          onChange={(event) => setFilter(event.target.value)}
        />
        <select
          aria-label="Runs that have ended"
          value={days}
          onChange={(event) => setDays(Number(event.target.value))}
        >
          <option value={1}>Last day</option>
          <option value={7}>Last week</option>
          <option value={0}>All</option>
        </select>
      </div>
      <Failure error={error} />
      {!runs && !error && <Empty isLoading>Loading the runs</Empty>}
      {runs && shown.length === 0 && (
        <Empty>
          <h2>{isFiltered ? "No run matches the filter" : "No runs here yet"}</h2>
          {!isFiltered && (
            <Link to="/new" className="button primary">
              Start a run
            </Link>
          )}
          {days > 0 && (
            <button type="button" className="quiet" onClick={() => setDays(0)}>
              Look among older and archived runs
            </button>
          )}
        </Empty>
      )}
      {shown.length > 0 && (
        <div className="columns">
          {COLUMNS.map(({ title, ifEmpty }, at) => (
            <Column
              key={title}
              title={title}
              ifEmpty={isFiltered ? "None matches the filter." : ifEmpty}
              runs={shown.filter((_, index) => places[index] === COLUMNS[at])}
              onSteer={setSteered}
            />
          ))}
        </div>
      )}
      {steered && <SteerDialog run={steered} onClose={() => setSteered(undefined)} />}
    </main>
  );
}
