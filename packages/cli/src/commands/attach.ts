import { findRun } from "../connection/connect.ts";
import type { GlobalOptions } from "../output.ts";
import { watchRun } from "../tui/watch/watch-run.ts";

export async function attach(selector: string, options: GlobalOptions): Promise<number> {
  const { client, run } = await findRun(selector, "read");
  return watchRun(client, Promise.resolve(run), { ...options, onInterrupt: "detach" });
}
