// The browser app: a board of runs, a page for each run, and a form that starts one. It uses only the HTTP API.
import type { ReactNode } from "react";
import { createRoot } from "react-dom/client";
import { Board } from "./board/board.tsx";
import { watchForAttention } from "./data/attention.ts";
import { RunPage } from "./run/run-page.tsx";
import { StartPage } from "./start/start-page.tsx";
import { Boundary } from "./ui/boundary.tsx";
import { ignoreStrayInput } from "./ui/input-guard.tsx";
import { usePath } from "./ui/navigation.tsx";
import { TopBar } from "./ui/top-bar.tsx";

function App(): ReactNode {
  const path = usePath();
  const selector = /^\/runs\/([^/]+)/.exec(path)?.[1];
  return (
    <>
      <TopBar />
      <Boundary key={path}>
        {selector ? <RunPage selector={selector} /> : path === "/new" ? <StartPage /> : <Board />}
      </Boundary>
    </>
  );
}

ignoreStrayInput();
watchForAttention();
createRoot(document.getElementById("app") as HTMLElement).render(<App />);
