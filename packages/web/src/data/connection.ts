import { Client, fetchTransport } from "@fabro/client";
import { BROWSER_KEY_FRAGMENT, BROWSER_KEY_HEADER } from "@fabro/protocol";
import { useEffect } from "react";
import { Changes } from "./changes.ts";

const RECONNECT_MS = 700;

export const connection = {
  state: "connected" as "connected" | "reconnecting" | "signed out",
  /** How often it has come back. */
  recoveries: 0,
  changes: new Changes(),
};

function setState(state: typeof connection.state): void {
  if (state === connection.state) return;
  connection.state = state;
  if (state === "connected") connection.recoveries++;
  connection.changes.announce();
}

// Sign-in redirects here with the browser key in the fragment. The API needs it along with the cookie.
if (location.hash.startsWith(BROWSER_KEY_FRAGMENT)) {
  localStorage.setItem(BROWSER_KEY_HEADER, location.hash.slice(BROWSER_KEY_FRAGMENT.length));
  history.replaceState(null, "", location.pathname);
}

const transport = fetchTransport(location.origin);

export const client = new Client({
  async transport(request) {
    const headers = { ...request.headers, [BROWSER_KEY_HEADER]: localStorage.getItem(BROWSER_KEY_HEADER) ?? "" };
    const response = await transport({ ...request, headers });
    // A proxy answers with these for a supervisor that is down.
    if (response.status < 502) setState(response.status === 401 ? "signed out" : "connected");
    return response;
  },
  reconnect() {
    setState("reconnecting");
    return new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  },
  mostStreamLosses: Number.POSITIVE_INFINITY,
});

/** Reads a stream. Calling `follow` again resumes where the last call stopped. */
export interface Feed {
  follow(signal: AbortSignal): Promise<void>;
  fail(error: unknown): void;
}

/** A browser opens only six connections to a host, so a hidden tab gives up its streams. Returns a function that stops. */
export function followWhileVisible(feed: Feed): () => void {
  let following: AbortController | undefined;
  const update = (): void => {
    following?.abort();
    if (document.hidden) return;
    following = new AbortController();
    const { signal } = following;
    feed.follow(signal).catch((error: unknown) => signal.aborted || feed.fail(error));
  };
  update();
  document.addEventListener("visibilitychange", update);
  return () => {
    document.removeEventListener("visibilitychange", update);
    following?.abort();
  };
}

export function useFollowing(feed: Feed): void {
  useEffect(() => followWhileVisible(feed), [feed]);
}
