import type { RunSummary } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { useChanges } from "../data/changes.ts";
import { useFollowing } from "../data/connection.ts";
import { RunFeed } from "../data/run-feed.ts";
import { Composer } from "../steering/composer.tsx";
import { Dialog, Problem } from "../ui/parts.tsx";
import { titleOf } from "../ui/run-facts.tsx";
import { toastEvent } from "../ui/toasts.tsx";

export function SteerDialog({ run, onClose }: { run: RunSummary; onClose: () => void }): ReactNode {
  const [feed] = useState(() => new RunFeed(run.run_id, toastEvent));
  useFollowing(feed);
  useChanges(feed.changes);
  return (
    <Dialog title={`Steer ${titleOf(run)}`} onClose={onClose}>
      <p className="facts">{run.title}</p>
      <Problem>{feed.error}</Problem>
      <Composer runId={run.run_id} state={feed.state} />
    </Dialog>
  );
}
