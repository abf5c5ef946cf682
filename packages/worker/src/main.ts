import { preloadClients } from "@fabro/models/client";
import { runWorker } from "./worker.ts";

/** A worker that has been sent nothing by now is the spare. */
const IDLE_MS = 50;

/** The `fabro worker` process. */
export async function workerMain(): Promise<never> {
  const terminated = new AbortController();
  for (const signal of ["SIGTERM", "SIGINT", "SIGHUP"] as const) process.on(signal, () => terminated.abort());
  // A full disk under the log must not end the run.
  process.stderr.on("error", () => {});
  const idle = setTimeout(() => preloadClients().catch(() => {}), IDLE_MS);
  process.stdin.once("data", () => clearTimeout(idle));
  const exitCode = await runWorker({
    input: process.stdin,
    output: process.stdout,
    log: (line) => process.stderr.write(`${line}\n`),
    signal: terminated.signal,
  });
  // Flush the notice that explains a crash, but wait at most a second, since the supervisor may be gone.
  if (exitCode !== 0) {
    await new Promise((resolve) => {
      process.stdout.write("", resolve);
      setTimeout(resolve, 1000);
    });
  }
  process.exit(exitCode);
}
