import type { Environment } from "@fabro/protocol/secrets";
import { ulid } from "ulid";
import { connect } from "../connect.ts";
import { EXIT, type GlobalOptions, printEither } from "../output.ts";
import { requireCurrentSupervisor, type SpecOptions, specFor } from "../submission.ts";
import { watchRun } from "../watch-run.ts";

export async function run(path: string, options: GlobalOptions & SpecOptions & { detach?: boolean }): Promise<number> {
  const env = { ...process.env } as Environment;
  const spec = specFor(path, options, env);
  const client = connect();
  await requireCurrentSupervisor(client);
  const creating = client.createRun({ run_id: ulid(), spec, env, start: true });
  if (!options.detach) return watchRun(client, creating, { ...options, onInterrupt: "cancel" });
  const { run_id } = await creating;
  printEither(options, { run_id }, run_id);
  return EXIT.ok;
}
