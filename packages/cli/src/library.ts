// What a program gets when it imports the package.
import type { Client } from "@fabro/client/client";
import type { RunSummary } from "@fabro/protocol/api";
import { ulid } from "ulid";
import type { SpecOptions } from "./spec-options.ts";

export * from "@fabro/client/index";
export { connect } from "./connect.ts";
export type RunOptions = SpecOptions;

/** What `fabro run --detach` does, from this process's directory and environment. `{ task }` stands for `fabro exec`. */
export async function startRun(
  client: Client,
  workflow: string | undefined,
  options: RunOptions = {},
): Promise<RunSummary> {
  const { requireCurrentSupervisor, specFor } = await import("./submission.ts");
  const run_id = ulid();
  const submitted = await specFor(run_id, workflow, options);
  await requireCurrentSupervisor(client);
  return client.createRun({ run_id, ...submitted, start: true });
}
