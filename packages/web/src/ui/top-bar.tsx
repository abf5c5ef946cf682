import { type ReactNode, useState } from "react";
import { canNotify } from "../data/attention.ts";
import { useChanges } from "../data/changes.ts";
import { connection } from "../data/connection.ts";
import { Link } from "./navigation.tsx";
import { Toasts } from "./toasts.tsx";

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

/** A browser lets a page ask for this only after a click. */
function NotifyButton(): ReactNode {
  const [permission, setPermission] = useState(canNotify() ? Notification.permission : "denied");
  return (
    permission === "default" && (
      <button
        type="button"
        className="quiet"
        title="Show a notification when a run needs you"
        onClick={() => Notification.requestPermission().then(setPermission)}
      >
        Notify me
      </button>
    )
  );
}

export function TopBar(): ReactNode {
  return (
    <header className="top">
      <Link to="/" className="brand">
        <span aria-hidden="true">»</span> fabro
      </Link>
      <Toasts />
      <NotifyButton />
      <a href="/openapi.json" className="wide-only">
        API
      </a>
      <Link to="/new" className="button">
        New run
      </Link>
      <ConnectionNote />
    </header>
  );
}
