import { DROP_REASONS, type Style } from "@fabro/format";
import { excerpt, type JournalEvent, type RunState } from "@fabro/protocol";
import type { ReactNode } from "react";
import { Changes, useChanges } from "../data/changes.ts";

const SHOWN_MS = 7000;
const MAX_SHOWN = 4;

const shown = new Map<string, { title: string; text: string; tone: Style }>();
const everShown = new Set<string>();
const changes = new Changes();

function dismiss(key: string): void {
  shown.delete(key);
  changes.announce();
}

function toast(key: string, title: string, text: string, tone: Style): void {
  if (everShown.has(key)) return;
  everShown.add(key);
  shown.set(key, { title, text, tone });
  setTimeout(dismiss, SHOWN_MS, key);
  changes.announce();
}

/** Shows one toast for each status of a steer, however many stages the steer reaches. */
export function toastEvent(event: JournalEvent, { steers }: RunState): void {
  const tell = (id: string, status: string, title: string, tone: Style): void =>
    toast(`${id} ${status}`, title, excerpt(steers.all.get(id)?.text ?? "", 120), tone);
  if (event.event === "agent.steering.injected") {
    const title =
      event.properties.kind === "interrupt" ? `Interrupted ${event.stage_id}` : `Delivered to ${event.stage_id}`;
    tell(event.properties.steer_id, "delivered", title, "green");
  } else if (event.event === "agent.steer.buffered") {
    const { steer_id } = event.properties;
    tell(steer_id, "buffered", `Buffered for ${steers.all.get(steer_id)?.stage ?? "the next agent stage"}`, "magenta");
  } else if (event.event === "agent.steer.dropped") {
    for (const id of event.properties.steer_ids)
      tell(id, "dropped", `Dropped, because ${DROP_REASONS[event.properties.reason]}`, "yellow");
  } else if (event.event === "run.interrupt") {
    toast(event.id, `Interrupted ${event.properties.stage_ids.join(", ")}`, "Waiting for a steer.", "yellow");
  }
}

/** They take turns in the top bar, where they cover nothing. */
export function Toasts(): ReactNode {
  useChanges(changes);
  return (
    <section className="toasts" aria-label="Notifications" aria-live="polite">
      {[...shown].slice(-MAX_SHOWN).map(([key, { title, text, tone }]) => (
        <p key={key} className={`toast tone-${tone}`}>
          <strong>{title}</strong> <span>{text}</span>
        </p>
      ))}
    </section>
  );
}
