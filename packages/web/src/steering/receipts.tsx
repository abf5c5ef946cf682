import { DROP_REASONS, type Span } from "@fabro/format";
import { isFinalStatus, type Steer, type SteerLedger, type SteerRecord, statusOfSteer } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Badge, Scroller } from "../ui/parts.tsx";

const MAX_RECENT = 2;

function receiptOf(steer: SteerRecord): { mark: Span; detail: string } {
  switch (statusOfSteer(steer)) {
    case "delivered":
      return { mark: ["✓", "green"], detail: `to ${steer.givenTo.join(", ")}` };
    case "dropped":
      return { mark: ["⊘", "yellow"], detail: DROP_REASONS[steer.dropped ?? "run_ended"] };
    case "queued":
      return { mark: ["»", "magenta"], detail: `for ${[...steer.queuedFor].join(", ")}` };
    default:
      return { mark: ["»", "magenta"], detail: `for ${steer.stage ?? "the next agent stage"}` };
  }
}

/** Lists the steers that are still waiting, and the most recent of the others. */
export function Receipts({ steers, onWithdraw }: { steers: SteerLedger; onWithdraw(steer: Steer): void }): ReactNode {
  const [showsAll, setShowsAll] = useState(false);
  const all = [...steers.all.values()];
  const isWaiting = (steer: SteerRecord): boolean => !isFinalStatus(statusOfSteer(steer));
  const shown = all.filter((steer, index) => showsAll || isWaiting(steer) || index >= all.length - MAX_RECENT);
  if (all.length === 0) return null;
  return (
    <Scroller label="Receipts" className="receipts">
      <div>
        {(showsAll || shown.length < all.length) && (
          <button type="button" className="more" onClick={() => setShowsAll(!showsAll)}>
            {showsAll ? "Show only the latest steers" : `Show all ${all.length} steers`}
          </button>
        )}
        <ul>
          {shown.map((steer, index) => (
            <li key={steer.steer_id}>
              <Badge mark={receiptOf(steer).mark}>{statusOfSteer(steer)}</Badge>
              <span className="text" title={steer.text}>
                {steer.text}
              </span>
              <span className="facts">
                {[steer.kind !== "append" && steer.kind.replace("_", "-"), receiptOf(steer).detail]
                  .filter(Boolean)
                  .join(" · ")}
              </span>
              {isWaiting(steer) && (
                <GuardedButton about={String(shown.length - index)} className="quiet" onClick={() => onWithdraw(steer)}>
                  Withdraw
                </GuardedButton>
              )}
            </li>
          ))}
        </ul>
      </div>
    </Scroller>
  );
}
