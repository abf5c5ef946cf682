import type { Client } from "@fabro/client";
import type { RunState } from "@fabro/protocol";
import type { Requests } from "./requests.ts";

/** The run that some controls act on. */
export interface RunHandle {
  client: Client;
  requests: Requests;
  runId: string;
  /** Undefined until the run's journal has been replayed. */
  state(): RunState | undefined;
}
