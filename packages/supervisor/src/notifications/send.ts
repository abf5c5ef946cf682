import { existsSync } from "node:fs";
import { urlToHttpOptions } from "node:url";
import { codeOf, type Environment, type NotificationTarget } from "@fabro/protocol";
import { createFetch, PROCESS_MARKER, sendSignal } from "@fabro/system";
import { execa } from "execa";
import type { Message } from "./message.ts";

const TIMEOUT_MS = 15_000;

/** Differs from the run's process marker, because every relaunch kills the processes that carry that one. */
export const senderMarker = (runId: string): string => `notify/${runId}/`;

export interface SenderEnvironment {
  env: Environment;
  cwd: string;
  signal: AbortSignal;
}

/** In Slack's markup these three make links and mentions. */
const escaped = (text: string): string => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

async function post(
  address: string,
  id: string,
  body: unknown,
  { env, signal }: SenderEnvironment,
): Promise<string | undefined> {
  const headers = new Headers({ "content-type": "application/json", "idempotency-key": encodeURIComponent(id) });
  const url = new URL(address);
  const { auth } = urlToHttpOptions(url);
  if (auth) headers.set("authorization", `Basic ${Buffer.from(auth).toString("base64")}`);
  url.username = url.password = "";
  const attempt = new AbortController();
  const abort = (): void => attempt.abort();
  const timer = setTimeout(abort, TIMEOUT_MS);
  signal.addEventListener("abort", abort);
  try {
    const response = await createFetch(env)(url, {
      method: "POST",
      headers,
      body: JSON.stringify(body),
      signal: attempt.signal,
    });
    await response.body?.cancel();
    return response.ok ? undefined : `it answered HTTP ${response.status}`;
  } catch (error) {
    // Only the code: a message could quote the URL, which is a secret.
    return attempt.signal.aborted
      ? "it did not answer in time"
      : `it could not be reached (${codeOf(error) ?? "bad URL or response"})`;
  } finally {
    clearTimeout(timer);
    signal.removeEventListener("abort", abort);
  }
}

async function run(
  [file = "", ...args]: readonly string[],
  message: Message,
  { env, cwd, signal }: SenderEnvironment,
): Promise<string | undefined> {
  const variables = {
    ...env,
    [PROCESS_MARKER]: senderMarker(message.run_id),
    FABRO_EVENT: message.event,
    FABRO_NOTIFICATION_ID: message.id,
    FABRO_MESSAGE: message.text.replaceAll("\0", ""),
  };
  const child = execa(file, args, {
    cwd: existsSync(cwd) ? cwd : "/",
    env: variables,
    extendEnv: false,
    input: `${JSON.stringify(message)}\n`,
    stdout: "ignore",
    stderr: "ignore",
    detached: true,
    reject: false,
  });
  const kill = (): void => void (child.pid && sendSignal(-child.pid, "SIGKILL"));
  const timer = setTimeout(kill, TIMEOUT_MS);
  signal.addEventListener("abort", kill);
  const { exitCode, code } = await child;
  clearTimeout(timer);
  signal.removeEventListener("abort", kill);
  if (exitCode === 0) return undefined;
  return exitCode === undefined
    ? `its command did not finish (${code ?? "killed"})`
    : `its command exited with code ${exitCode}`;
}

/** Resolves with the reason for a failure, or undefined on success. */
export function send(
  target: NotificationTarget,
  message: Message,
  environment: SenderEnvironment,
): Promise<string | undefined> {
  if (target.provider === "command") return run(target.command, message, environment);
  return post(
    target.url,
    message.id,
    target.provider === "slack" ? { text: escaped(message.text) } : message,
    environment,
  );
}

/** The text goes in as arguments, never as script or markup. */
export function sendToDesktop(message: Message, environment: SenderEnvironment): Promise<string | undefined> {
  const [title, body] = [`fabro: ${message.title}`, message.text.split("\n").slice(1).join("\n")].map((text) =>
    text.replaceAll("\0", ""),
  );
  const script = [
    "-e",
    "on run argv",
    "-e",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "-e",
    "end run",
  ];
  const command =
    process.platform === "darwin"
      ? ["osascript", ...script, `${title}`, `${body}`]
      : ["notify-send", "--", `${title}`, escaped(`${body}`)];
  return run(command, message, environment);
}
