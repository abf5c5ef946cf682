import type { RunChanges, RunSummary } from "@fabro/protocol";
import { useEffect, useRef, useState } from "react";
import { client } from "../data/connection.ts";
import { type Loaded, useLoaded } from "../data/requests.ts";
import { type Stored, stored } from "../data/stored.ts";

/** Each load reads the whole workspace, so they keep this far apart. */
const BETWEEN_LOADS_MS = 2000;

/** A number is a step. */
export type Scope = "all" | "since" | number;

/** The version of the files that the user saw last, and the one that "since I last looked" starts from. */
interface Looks {
  latest?: string;
  baseline?: string;
}

/** By directory, so that a continuation carries on from what was seen of the run before it. */
export function looksAt({ workspace, run_id }: RunSummary): Stored<Looks> {
  return stored<Looks>(`looked ${workspace?.directory ?? run_id}`, {});
}

/** The changes of a run, kept up to date. A command changes files without any event, so a working run is polled. */
export function useDiff(run: RunSummary, scope: Scope): Loaded<RunChanges & { scope: Scope }> {
  const looks = looksAt(run);
  const last = useRef<{ key: string; changes?: RunChanges & { scope: Scope }; isLoading?: boolean }>({ key: "" });
  /** Set once the first load of this visit has told whether anything is new. */
  const hasLooked = useRef(false);
  const [polls, setPolls] = useState(0);

  async function load(): Promise<RunChanges & { scope: Scope }> {
    const { latest, baseline } = looks.get();
    const since = scope === "since" ? (hasLooked.current ? baseline : (latest ?? baseline)) : undefined;
    // Notes can change while the files do not, but only with an event.
    const key = `${scope} ${since} ${run.last_seq}`;
    const known = last.current.key === key ? last.current.changes : undefined;
    last.current.isLoading = true;
    const query = typeof scope === "number" ? { step: scope } : { since, unless: known?.version };
    const fresh = await client.request("getChanges", [run.run_id], { query }).finally(() => {
      last.current.isLoading = false;
    });
    if (known && !fresh.files) return known;
    last.current = { key, changes: { ...fresh, scope } };
    if (typeof scope === "number") return { ...fresh, scope };
    const movesOn = !hasLooked.current && latest !== fresh.version;
    looks.set({ latest: fresh.version, baseline: (movesOn ? latest : looks.get().baseline) ?? fresh.version });
    const isMistaken = scope === "since" && since !== looks.get().baseline;
    hasLooked.current = true;
    // A visit that finds nothing new, such as a reload, keeps showing what the last one did.
    return isMistaken ? load() : (last.current.changes ?? { ...fresh, scope });
  }

  const isStale = useRef((): boolean => false);
  isStale.current = () =>
    !last.current.key.endsWith(` ${run.last_seq}`) || (run.status.kind === "running" && typeof scope !== "number");
  useEffect(() => {
    const poll = (): void => setPolls((count) => count + 1);
    const timer = setInterval(
      () => !document.hidden && !last.current.isLoading && isStale.current() && poll(),
      BETWEEN_LOADS_MS,
    );
    // The user may have edited the workspace.
    addEventListener("focus", poll);
    return () => {
      clearInterval(timer);
      removeEventListener("focus", poll);
    };
  }, []);
  return useLoaded(load, `${scope} ${polls}`);
}
