import { type Stored, stored } from "../data/stored.ts";

export const VIEWS = ["Transcript", "Changes", "Attempts", "Land", "Cost"] as const;
export type View = (typeof VIEWS)[number];

/** The tab that a run's page shows. */
export const viewOf = (runId: string): Stored<View> => stored<View>(`view ${runId}`, "Transcript", sessionStorage);
