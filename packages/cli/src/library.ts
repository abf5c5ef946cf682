// What a program gets when it imports the package.
import type { Client } from "@fabro/client";
import type { RunSummary } from "@fabro/protocol";
import { ulid } from "ulid";
import type { SpecOptions } from "./submit/spec-options.ts";

export * from "@fabro/client";
export { connect } from "./connection/connect.ts";
export type RunOptions = SpecOptions;

/** What `fabro run --detach` does, from this process's directory and environment. `{ task }` stands for `fabro exec`. */
export async function startRun(
  client: Client,
  workflow: string | undefined,
  options: RunOptions = {},
): Promise<RunSummary> {
  const { requireCurrentSupervisor, specFor } = await import("./submit/submission.ts");
  const run_id = ulid();
  const submitted = await specFor(run_id, workflow, options, "library");
  await requireCurrentSupervisor(client);
  return client.createRun({ run_id, ...submitted, start: true });
}
