import { spawn } from "node:child_process";
import { renameSync, writeFileSync } from "node:fs";
import { isLoopback, type WebLink } from "@fabro/protocol";
import { createHome, locateHome } from "@fabro/system";
import { connect, findRun, namedServer } from "../connection/connect.ts";
import { type GlobalOptions, printEither, printProgress } from "../output.ts";
import { callerEnvironment, requireCurrentSupervisor } from "../submit/submission.ts";

/** A browser has no API keys, so runs started from the web app use this command's environment. */
export function saveEnvironmentForWeb(): void {
  const home = locateHome(process.env);
  createHome(home);
  const draft = `${home.webEnv}.${process.pid}`;
  writeFileSync(draft, JSON.stringify({ ...callerEnvironment(), PWD: process.cwd() }), { mode: 0o600 });
  renameSync(draft, home.webEnv);
}

export function warnIfExposed(url: string): void {
  if (!isLoopback(new URL(url).hostname))
    printProgress(
      "warning: Other machines can reach this address, and plain HTTP exposes the token and the runs. Use an ssh tunnel instead.",
      "yellow",
    );
}

function openInBrowser(link: string): boolean {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY } = process.env;
  const opener = BROWSER || (process.platform === "darwin" ? "open" : (DISPLAY || WAYLAND_DISPLAY) && "xdg-open");
  return Boolean(opener && spawn(opener, [link], { detached: true, stdio: "ignore" }).on("error", () => {}).pid);
}

export async function web(
  selector: string | undefined,
  options: GlobalOptions & { bind?: string; open: boolean },
): Promise<void> {
  const client = connect();
  const next = selector === undefined ? "" : `&next=/runs/${(await findRun(selector, "read")).run.run_id}`;
  await requireCurrentSupervisor(client);
  const newLink = async (): Promise<WebLink> => {
    const { url, sign_in_url } = await client.request("openWeb", [], { body: { bind: options.bind } });
    // Through a tunnel, the address that the supervisor reports is not the one that reaches it from here.
    const origin = /^https?:/.test(namedServer() ?? "") ? new URL(namedServer() ?? "").origin : url;
    return { url: origin, sign_in_url: origin + sign_in_url.slice(url.length) + next };
  };
  const link = await newLink();
  if (!namedServer()) saveEnvironmentForWeb();
  warnIfExposed(link.url);
  const wasOpened = options.open && !options.json && openInBrowser((await newLink()).sign_in_url);
  if (!options.json && !options.quiet)
    printProgress(`${wasOpened ? "Opened in your browser. " : ""}This link signs in once, within ten minutes:`);
  printEither(options, link, link.sign_in_url);
}
