import type { Client } from "@fabro/client";
import type { RunState } from "@fabro/protocol";
import type { Requests } from "./requests.ts";

/** The run that some controls act on. */
export interface RunHandle {
  client: Client;
  requests: Requests;
  runId: string;
  /** Nothing, until its journal has been read up to now. */
  state(): RunState | undefined;
}
