import { DAY_MS, matchesFilter, needsPerson, searchTextOf } from "@fabro/format";
import { isFinished, type RunSummary } from "@fabro/protocol";
import { type ReactNode, useMemo, useState } from "react";
import { useChanges } from "../data/changes.ts";
import { useFollowing } from "../data/connection.ts";
import { FleetFeed } from "../data/fleet-feed.ts";
import { useTitle } from "../ui/navigation.tsx";
import { Empty, Problem, useMore } from "../ui/parts.tsx";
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
  const [days, setDays] = useState(7);
  const [filter, setFilter] = useState("");
  const [steered, setSteered] = useState<RunSummary>();
  const feed = useMemo(() => new FleetFeed(days > 0 ? new Date(Date.now() - days * DAY_MS) : undefined), [days]);
  useFollowing(feed);
  useChanges(feed.changes);
  const { runs, error } = feed;
  const waiting = runs?.filter(needsPerson).length;
  useTitle(waiting ? `(${waiting}) Runs` : "Runs");
  const shown = runs?.filter((run) => filter === "" || matchesFilter(searchTextOf(run), filter)) ?? [];
  const places = shown.map((run) => COLUMNS.find(({ holds }) => holds(run)));

  return (
    <main className="board">
      <div className="bar">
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
          <option value={0}>All time</option>
        </select>
      </div>
      <Problem>{error}</Problem>
      {!runs && !error && <Empty isLoading>Loading the runs</Empty>}
      {runs?.length === 0 && (
        <Empty>
          <h2>No runs here yet</h2>
          <p>Start one in a terminal, and it appears here.</p>
          <code>fabro exec "fix the failing test"</code>
        </Empty>
      )}
      {runs && runs.length > 0 && (
        <div className="columns">
          {COLUMNS.map((column) => (
            <Column
              key={column.title}
              {...column}
              runs={shown.filter((_, index) => places[index] === column)}
              onSteer={setSteered}
            />
          ))}
        </div>
      )}
      {steered && <SteerDialog run={steered} onClose={() => setSteered(undefined)} />}
    </main>
  );
}
