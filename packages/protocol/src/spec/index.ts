// The schemas of a run spec: the graph and its settings.
export * from "./agent-settings.ts";
export * from "./run-spec.ts";
