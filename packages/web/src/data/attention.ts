// Which runs need the user, for every tab's title and for notifications. This must go on while all tabs are hidden.
import { briefStatus, needsPerson, problemOf } from "@fabro/format";
import type { RunSummary } from "@fabro/protocol";
import { Changes } from "./changes.ts";
import { client, followWhileVisible } from "./connection.ts";
import { stored } from "./stored.ts";

const NAME = "fabro attention";
const RETRY_MS = 5000;

export const attention = { count: 0, changes: new Changes() };
const channel = new BroadcastChannel(NAME);
/** By run, what the user was last told of it. */
const told = stored<Record<string, string>>("told", {});

function setCount(count: number): void {
  if (count !== attention.count) attention.changes.announce();
  attention.count = count;
}

export const canNotify = (): boolean => "Notification" in window && "serviceWorker" in navigator;

/** Chrome on Android shows notifications only through a service worker. */
async function notifier(): Promise<ServiceWorkerRegistration> {
  const script = document.querySelector<HTMLMetaElement>('meta[name="notifier"]')?.content ?? "";
  const registration = await navigator.serviceWorker.register(script);
  const worker = registration.installing ?? registration.waiting;
  while (worker && !registration.active && worker.state !== "redundant")
    await new Promise((resolve) => worker.addEventListener("statechange", resolve, { once: true }));
  return registration;
}

async function notify(runs: readonly RunSummary[]): Promise<void> {
  const reasonOf = (run: RunSummary): string => run.open_questions[0] ?? problemOf(run) ?? `It is ${briefStatus(run)}.`;
  const [before, now] = [told.get(), Object.fromEntries(runs.map((run) => [run.run_id, reasonOf(run)]))];
  if (JSON.stringify(before) === JSON.stringify(now)) return;
  told.set(now);
  if (!canNotify() || Notification.permission !== "granted") return;
  const isWatched = !document.hidden && document.hasFocus();
  const registration = await notifier();
  for (const shown of await registration.getNotifications()) if (!(shown.tag in now)) shown.close();
  for (const { run_id, name, title } of isWatched ? [] : runs)
    if (before[run_id] !== now[run_id])
      await registration.showNotification(`${name ?? title} needs you`, { body: now[run_id], tag: run_id });
}

async function watch(signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    try {
      for await (const runs of client.fleet({ endedSince: new Date(), signal })) {
        const waiting = [...runs.values()].filter(needsPerson);
        setCount(waiting.length);
        channel.postMessage(waiting.length);
        await notify(waiting).catch(() => {});
      }
    } catch {
      // The page says that it is signed out. Another tab may sign in again.
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/**
 * One tab watches for all, since a browser opens only six connections to a host. A tab that comes into view takes
 * over, because a phone suspends the others.
 */
async function takeTurns(): Promise<never> {
  for (let steal = !document.hidden; ; ) {
    const turn = new AbortController();
    let isWatching = false;
    const takeOver = (): void => {
      if (!document.hidden && !isWatching) turn.abort();
    };
    document.addEventListener("visibilitychange", takeOver, { signal: turn.signal });
    const watchInTurn = (): Promise<void> => {
      isWatching = true;
      return watch(turn.signal);
    };
    // It rejects when another tab takes over, or when this one gives up its place in the queue to do so.
    await navigator.locks.request(NAME, steal ? { steal } : { signal: turn.signal }, watchInTurn).catch(() => {});
    turn.abort();
    steal = !isWatching;
  }
}

export function watchForAttention(): void {
  channel.addEventListener("message", ({ data }) => setCount(data));
  // Plain HTTP beyond loopback has no locks, and no notifications either.
  if (isSecureContext) void takeTurns();
  else followWhileVisible({ follow: watch, fail() {} });
}
