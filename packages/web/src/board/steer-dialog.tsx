import { type RunSummary, summaryOf } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { useChanges } from "../data/changes.ts";
import { useFollowing } from "../data/connection.ts";
import { RunFeed } from "../data/run-feed.ts";
import { Composer } from "../steering/composer.tsx";
import { Failure } from "../ui/failure.tsx";
import { Dialog } from "../ui/parts.tsx";
import { Goal, RunBadge, titleOf } from "../ui/run-facts.tsx";
import { toastEvent } from "../ui/toasts.tsx";

export function SteerDialog({ run, onClose }: { run: RunSummary; onClose: () => void }): ReactNode {
  const [feed] = useState(() => new RunFeed(run.run_id, toastEvent));
  useFollowing(feed);
  useChanges(feed.changes);
  return (
    <Dialog title={`Steer “${titleOf(run)}”`} onClose={onClose}>
      <div className="bar">
        <RunBadge run={feed.state ? summaryOf(feed.state, null) : run} />
        <Goal run={run} text={run.title} />
      </div>
      <Failure error={feed.error} />
      <Composer feed={feed} />
    </Dialog>
  );
}
