import { DROP_REASONS, type Span } from "@fabro/format";
import type { RunState, SteerKind, SteerRecord } from "@fabro/protocol";
import { isFinalStatus, isFinished, plural, statusOfSteer } from "@fabro/protocol";
import { type ReactNode, useEffect, useState } from "react";
import { client } from "../data/connection.ts";
import type { Action } from "../data/requests.ts";
import type { RunFeed } from "../data/run-feed.ts";
import { useStored, useValue } from "../data/stored.ts";
import { GuardedButton } from "../ui/input-guard.tsx";
import { Badge, Scroller } from "../ui/parts.tsx";
import { draftOfSteer, returnToDraft } from "./draft.ts";
import type { Outbox } from "./outbox.ts";

const MAX_RECENT = 2;
const WAITING: Span = ["»", "magenta"];

interface Receipt {
  mark: Span;
  status: string;
  details: string[];
  /** Some stage may yet get it. */
  isOpen?: boolean;
}

/** A steer to several branches has a fate in each. */
function deliveriesOf(steer: SteerRecord, state: RunState, targets: Iterable<string>): Receipt {
  const isLive = !isFinished(state.phase) && !steer.dropped;
  const waiting = isLive ? [...steer.queuedFor] : [];
  const missed = [...targets].filter((stage) => !steer.givenTo.includes(stage) && !waiting.includes(stage));
  const paths = waiting.map((stage) => state.stages.get(stage)?.scope.parallel_branch_id ?? "");
  const later = isLive ? [...steer.awaitedBy].filter((path) => !paths.includes(path)).length : 0;
  const details = [
    `to ${steer.givenTo.join(", ")}`,
    ...(waiting.length > 0 ? [`waiting for ${waiting.join(", ")}`] : []),
    ...(later > 0 ? [`waiting for the next agent of ${later === 1 ? "1 branch" : `${later} branches`}`] : []),
    ...(missed.length > 0 ? [`${missed.join(", ")} ended without it`] : []),
  ];
  if (details.length === 1) return { mark: ["✓", "green"], status: "delivered", details };
  const isOpen = waiting.length + later > 0;
  return { mark: isOpen ? WAITING : ["✓", "yellow"], status: "partly delivered", details, isOpen };
}

function receiptOf(steer: SteerRecord, state: RunState, { steerTargets }: RunFeed): Receipt {
  const status = statusOfSteer(steer);
  if (status === "delivered") return deliveriesOf(steer, state, steerTargets.get(steer.steer_id) ?? []);
  if (status === "dropped")
    return { mark: ["⊘", "yellow"], status, details: [DROP_REASONS[steer.dropped ?? "run_ended"]] };
  const stages = [...steer.queuedFor].join(", ") || (steer.stage ?? "the next agent stage");
  return { mark: WAITING, status, details: [`for ${stages}`], isOpen: true };
}

function Row({
  receipt,
  text,
  kind,
  images = [],
  children,
}: {
  receipt: Receipt;
  text: string;
  kind: SteerKind;
  images?: readonly unknown[];
  children: ReactNode;
}): ReactNode {
  return (
    <li>
      <Badge mark={receipt.mark}>{receipt.status}</Badge>
      <span className="text" title={text}>
        {text}
      </span>
      <span className="facts">
        {[
          ...(kind === "append" ? [] : [kind.replace("_", "-")]),
          ...(images.length > 0 ? [plural(images.length, "image")] : []),
          ...receipt.details,
        ].join(" · ")}
      </span>
      {children}
    </li>
  );
}

interface Props {
  feed: RunFeed;
  outbox: Outbox;
  action: Action;
  /** A steer is back in the box. */
  onReturned(): void;
}

/** Lists the steers that are on their way or were dropped, and the most recent of the others. */
export function Receipts({ feed, outbox, action, onReturned }: Props): ReactNode {
  const { runId, state } = feed;
  const [showsAll, setShowsAll] = useState(false);
  const [dealtWith, setDealtWith] = useStored<string[]>(`dropped ${runId}`, []);
  const messages = useValue(outbox.messages);
  const hasArrived = (id: string): boolean => state?.steers.all.has(id) === true || feed.detail?.continued_by === id;
  const isConfirmed = hasArrived(messages[0]?.id ?? "");
  // Its reply was lost. Sending it again changes nothing, and lets the messages behind it go.
  useEffect(() => void (isConfirmed && outbox.send()), [isConfirmed, outbox]);

  const all = state
    ? [...state.steers.all.values()].map((steer) => ({ steer, receipt: receiptOf(steer, state, feed) }))
    : [];
  const isLost = (steer: SteerRecord): boolean =>
    statusOfSteer(steer) === "dropped" && steer.dropped !== "withdrawn" && !dealtWith.includes(steer.steer_id);
  const shown = all.filter(
    ({ steer, receipt }, index) => showsAll || receipt.isOpen || isLost(steer) || index >= all.length - MAX_RECENT,
  );
  const unsent = messages.filter(({ id }) => !hasArrived(id));
  const returnToBox = (steer: SteerRecord): void => {
    returnToDraft(runId, draftOfSteer(steer));
    onReturned();
  };
  const withdraw = (steer: SteerRecord): void =>
    action.run(() => client.withdraw(runId, steer.steer_id).then(() => returnToBox(steer)));
  /** Changes whenever a row moves. */
  const place = `${shown.map(({ steer }) => steer.steer_id)} ${unsent.length}`;

  if (all.length + unsent.length === 0) return null;
  return (
    <Scroller label="Receipts" className="receipts">
      <div>
        {(showsAll || shown.length < all.length) && (
          <button type="button" className="more" onClick={() => setShowsAll(!showsAll)}>
            {showsAll ? "Show only the latest steers" : `Show all ${all.length} steers`}
          </button>
        )}
        <ul>
          {shown.map(({ steer, receipt }) => (
            <Row key={steer.steer_id} receipt={receipt} text={steer.text} kind={steer.kind} images={steer.images}>
              {!isFinalStatus(statusOfSteer(steer)) && (
                <GuardedButton about={place} className="quiet" onClick={() => withdraw(steer)}>
                  Withdraw
                </GuardedButton>
              )}
              {isLost(steer) && (
                <button
                  type="button"
                  className="quiet"
                  onClick={() => {
                    setDealtWith([...dealtWith, steer.steer_id]);
                    returnToBox(steer);
                  }}
                >
                  Edit and resend
                </button>
              )}
            </Row>
          ))}
          {unsent.map((message) => {
            const { text, kind, comments, images } = message.draft;
            const receipt: Receipt = outbox.isSending
              ? { mark: ["…", "dim"], status: "sending", details: [] }
              : { mark: ["!", "red"], status: "not confirmed", details: [] };
            return (
              <Row
                key={message.id}
                receipt={receipt}
                text={text || plural(comments.length + images.length || 1, "item")}
                kind={kind}
                images={images}
              >
                {!outbox.isSending && (
                  <>
                    <button type="button" className="quiet" onClick={() => outbox.send()}>
                      Send again
                    </button>
                    <button
                      type="button"
                      className="quiet"
                      onClick={() => action.run(() => outbox.takeBack(message).then(onReturned))}
                    >
                      Edit
                    </button>
                  </>
                )}
              </Row>
            );
          })}
        </ul>
      </div>
    </Scroller>
  );
}
