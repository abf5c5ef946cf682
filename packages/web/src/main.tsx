// The browser app: a board of runs, and a page for each run. It uses only the HTTP API.
import type { ReactNode } from "react";
import { createRoot } from "react-dom/client";
import { Board } from "./board/board.tsx";
import { useChanges } from "./data/changes.ts";
import { connection } from "./data/connection.ts";
import { RunPage } from "./run/run-page.tsx";
import { Boundary } from "./ui/boundary.tsx";
import { ignoreRepeatedInput } from "./ui/input-guard.tsx";
import { Link, usePath } from "./ui/navigation.tsx";
import { Toasts } from "./ui/toasts.tsx";

function ConnectionNote(): ReactNode {
  useChanges(connection.changes);
  return (
    <p role="status" className="connection">
      {connection.state === "reconnecting" && <span>Reconnecting… If the supervisor was stopped, run fabro web.</span>}
      {connection.state === "signed out" && (
        <span>
          You are signed out. <a href={`/sign-in?next=${location.pathname}`}>Sign in</a>
        </span>
      )}
    </p>
  );
}

function App(): ReactNode {
  const runId = /^\/runs\/(\w+)/.exec(usePath())?.[1]?.toUpperCase();
  return (
    <>
      <header className="top">
        <Link to="/" className="brand">
          <span aria-hidden="true">»</span> fabro
        </Link>
        <ConnectionNote />
        <a href="/openapi.json">API</a>
      </header>
      <Boundary key={runId}>{runId ? <RunPage runId={runId} /> : <Board />}</Boundary>
      <Toasts />
    </>
  );
}

ignoreRepeatedInput();
createRoot(document.getElementById("app") as HTMLElement).render(<App />);
