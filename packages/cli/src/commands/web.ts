import { spawn } from "node:child_process";
import type { Client } from "@fabro/client";
import { DEFAULT_ADDRESS, FabroError, isLoopback, parseAddress, type WebLink } from "@fabro/protocol";
import { createHome, keepWebEnvironment, locateHome, readServerFlags } from "@fabro/system";
import { webUrlAt } from "@fabro/workflow";
import { renderUnicodeCompact } from "uqr";
import { connect, findRun, namedServer, refuseNamedServer, repositoryFor } from "../connection/connect.ts";
import { type GlobalOptions, printEither, printProgress, takesControlCodes } from "../output.ts";
import { callerEnvironment, requireCurrentSupervisor } from "../submit/submission.ts";

/** The white margin that the QR standard asks for, in modules. */
const QUIET_ZONE = 4;
const WHITE_ON_BLACK = ["\u001b[97;40m", "\u001b[0m"] as const;

/** A browser has no API keys, so what it starts in this repository uses this command's environment. */
export async function saveEnvironmentForWeb(): Promise<void> {
  const [home, directory] = [locateHome(process.env), process.cwd()];
  // The app must open from anywhere, also where no run can start.
  const repository = await repositoryFor(directory).catch(() => undefined);
  createHome(home);
  keepWebEnvironment(home, { directory, repository, env: callerEnvironment() });
}

/** The origin of the user's HTTPS proxy. Other runners put a loopback address in this setting, which means none. */
export function publicUrl({ isNeeded = false } = {}): string | null {
  const { settings } = locateHome(process.env);
  const given = webUrlAt(settings)?.trim();
  const url = given && URL.canParse(given) ? new URL(given) : undefined;
  if (!given || (url?.protocol === "http:" && isLoopback(url.hostname))) return null;
  if (url?.protocol === "https:" && url.href === `${url.origin}/`) return url.origin;
  const problem = `server.web.url in ${settings} must be an https address with no path, such as https://laptop.example.ts.net. It is "${given}".`;
  if (isNeeded) throw new FabroError("usage", problem);
  printProgress(`warning: ${problem}`, "yellow");
  return null;
}

/** Turns TCP on, and gets a link that signs in. */
export function openWeb(client: Client, bind: string | undefined): Promise<WebLink> {
  return client.request("openWeb", [], { body: { bind, public_url: namedServer() ? undefined : publicUrl() } });
}

export function warnIfExposed(url: string): void {
  const { protocol, hostname } = new URL(url);
  if (protocol === "http:" && !isLoopback(hostname))
    printProgress(
      "warning: Other machines can reach this address, and plain HTTP exposes the token and the runs. Use an ssh tunnel, or fabro web --phone.",
      "yellow",
    );
}

function openInBrowser(link: string): boolean {
  const { BROWSER, DISPLAY, WAYLAND_DISPLAY } = process.env;
  const opener = BROWSER || (process.platform === "darwin" ? "open" : (DISPLAY || WAYLAND_DISPLAY) && "xdg-open");
  return Boolean(opener && spawn(opener, [link], { detached: true, stdio: "ignore" }).on("error", () => {}).pid);
}

function addressForPhone(bind = readServerFlags(locateHome(process.env)).bind): string {
  refuseNamedServer("web --phone");
  const url = publicUrl({ isNeeded: true });
  if (url) return url;
  const port = (bind && parseAddress(bind).port) || DEFAULT_ADDRESS.port;
  const lines = [
    "A phone needs an HTTPS address, since plain HTTP would expose your sign-in. Start a proxy, for example:",
    `  tailscale serve --bg ${port}`,
    `Then put the address that it prints in ${locateHome(process.env).settings}:`,
    "  [server.web]",
    '  url = "https://laptop.example.ts.net"',
  ];
  throw new FabroError("usage", lines.join("\n"));
}

/** The blocks are the code's white modules, so the colours are fixed: a light terminal would invert it. */
function printQrCode(link: string): void {
  const [start, end] = takesControlCodes(process.stderr) ? WHITE_ON_BLACK : ["", ""];
  for (const line of renderUnicodeCompact(link, { border: QUIET_ZONE }).split("\n"))
    process.stderr.write(`${start}${line}${end}\n`);
}

export async function web(
  selector: string | undefined,
  options: GlobalOptions & { bind?: string; open: boolean; phone?: boolean },
): Promise<void> {
  // Through a tunnel, the address that the supervisor reports is not the one that reaches it from here.
  const tunnel = /^https?:/.test(namedServer() ?? "") ? new URL(namedServer() ?? "").origin : undefined;
  const address = options.phone ? addressForPhone(options.bind) : tunnel;
  const client = connect();
  const next = selector === undefined ? "" : `&next=/runs/${(await findRun(selector, "read")).run.run_id}`;
  await requireCurrentSupervisor(client);
  const atAddress = ({ url, sign_in_url }: WebLink): WebLink => ({
    url: address ?? url,
    sign_in_url: (address ?? url) + sign_in_url.slice(url.length) + next,
  });
  const local = await openWeb(client, options.bind);
  const link = atAddress(local);
  if (!namedServer()) await saveEnvironmentForWeb();
  warnIfExposed(options.phone ? local.url : link.url);
  const opens = options.open && !options.json && !options.phone;
  const wasOpened = opens && openInBrowser(atAddress(await client.request("openWeb", [], { body: {} })).sign_in_url);
  if (options.phone && !options.json) {
    printQrCode(link.sign_in_url);
    printProgress(`Scan this with your phone. ${link.url} must forward to ${local.url}.`);
  }
  if (!options.json && !options.quiet)
    printProgress(`${wasOpened ? "Opened in your browser. " : ""}This link signs in once, within ten minutes:`);
  printEither(options, link, link.sign_in_url);
}
