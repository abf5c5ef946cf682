import type { RunSummary } from "@fabro/protocol";
import { parseTime } from "./time-option.ts";

export interface FilterOptions {
  workflow?: string;
  label?: Record<string, string>;
  before?: string;
}

export function runFilter({ workflow = "", label = {}, before }: FilterOptions): (run: RunSummary) => boolean {
  const latest = before === undefined ? Number.POSITIVE_INFINITY : parseTime("--before", before);
  return (run) =>
    Date.parse(run.created_at) < latest &&
    [run.workflow_name, run.workflow_slug].some((name) => name.toLowerCase().includes(workflow.toLowerCase())) &&
    Object.entries(label).every(([key, value]) => run.labels[key] === value);
}
