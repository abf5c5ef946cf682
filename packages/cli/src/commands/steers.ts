import { nameOf } from "@fabro/format";
import { excerpt, plural } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { type GlobalOptions, printEither } from "../output.ts";
import { describeRemembered } from "../views/receipts.ts";
import { table } from "../views/table.ts";

interface SteersOptions extends GlobalOptions {
  withdraw?: string;
  remember?: string;
  rememberUser?: string;
}

export async function steers(selector: string, options: SteersOptions): Promise<void> {
  const toRemember = options.remember ?? options.rememberUser;
  const { client, run } = await findRun(selector, (options.withdraw ?? toRemember) ? "change" : "read");
  if (toRemember !== undefined) {
    const remembered = await client.remember(run.run_id, toRemember, options.rememberUser ? "user" : "project");
    return printEither(options, remembered, describeRemembered(remembered));
  }
  if (options.withdraw) {
    await client.withdraw(run.run_id, options.withdraw);
    const receipt = await client.receipt(run.run_id, options.withdraw);
    const outcome = receipt.reason === "withdrawn" ? "is withdrawn" : `had already been dropped (${receipt.reason})`;
    return printEither(options, receipt, `Steer ${receipt.steer_id} to ${nameOf(run)} ${outcome}.`);
  }
  const receipts = await client.receipts(run.run_id);
  const rows = receipts.map(({ steer_id, kind, status, reason, stages, text, images }) => [
    steer_id,
    kind,
    reason ? `${status} (${reason})` : status,
    stages.join(",") || "-",
    excerpt(text, 60) + (images ? ` [${plural(images.length, "image")}]` : ""),
  ]);
  const listing = table([["STEER", "KIND", "STATUS", "STAGES", "TEXT"], ...rows]);
  printEither(options, receipts, rows.length > 0 ? listing : `Nobody has steered ${nameOf(run)}.`);
}
