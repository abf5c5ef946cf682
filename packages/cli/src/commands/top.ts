import { DAY_MS } from "@fabro/format";
import { codeOf, FabroError } from "@fabro/protocol";
import { connect } from "../connection/connect.ts";
import type { GlobalOptions } from "../output.ts";
import { isInteractive } from "../tui/terminal/interactive.ts";
import { TopView } from "../tui/top/top-view.ts";
import { ps } from "./ps.ts";

export async function top(options: GlobalOptions): Promise<void> {
  if (options.json || !isInteractive()) return ps(options);
  const client = connect();
  const quit = new AbortController();
  let view: TopView | undefined;
  try {
    for await (const runs of client.fleet({ endedSince: new Date(Date.now() - DAY_MS), signal: quit.signal })) {
      view ??= new TopView(client, () => quit.abort());
      view.update(runs);
    }
  } catch (error) {
    if (codeOf(error) === "route_not_found")
      throw new FabroError(
        "supervisor_outdated",
        "The supervisor is too old for top. Restart it; its runs will carry on: fabro server restart",
      );
    if (!quit.signal.aborted) throw error;
  } finally {
    await view?.close();
  }
}
