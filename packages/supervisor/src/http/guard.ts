import { userInfo } from "node:os";
import { FabroError } from "@fabro/protocol/errors";
import { SESSION_COOKIE } from "@fabro/protocol/ids";
import type { Actor } from "@fabro/protocol/shapes";
import type { MiddlewareHandler } from "hono";
import { getCookie } from "hono/cookie";
import { RUN_TOKEN_PREFIX } from "../access/credentials.ts";
import type { RequestContext, Services, Surroundings } from "./context.ts";

export const SIGN_IN_PATH = "/sign-in";

/** Only the home's owner can open its socket or read its token, so every caller is the user we run as. */
function owner(): Omit<Extract<Actor, { kind: "user" }>, "auth_method"> {
  const uid = String(process.getuid?.());
  let login = uid;
  try {
    login = userInfo().username;
  } catch {
    // A container's user often has no name.
  }
  return { kind: "user", identity: { issuer: "os", subject: uid }, login };
}

function checkSource(c: RequestContext, { web }: Services): void {
  const host = c.req.header("host")?.toLowerCase() ?? "";
  if (!web.isOurName(host.replace(/:\d+$/, "")))
    throw new FabroError("forbidden_host", "This server does not go by that Host.");
  const origin = c.req.header("origin");
  // A page on another port of this host gets the cookie sent for it, and names no Origin when it only embeds us.
  const isEmbedded =
    /-site$/.test(c.req.header("sec-fetch-site") ?? "") && c.req.header("sec-fetch-dest") !== "document";
  if (isEmbedded || (origin !== undefined && origin.toLowerCase() !== `http://${host}`))
    throw new FabroError("forbidden_origin", "Requests from other sites are refused.");
}

function checkScope(c: RequestContext, runId: string): void {
  if (c.req.method !== "GET") throw new FabroError("forbidden", "This token only reads.");
  if (!`${c.req.path}/`.toUpperCase().startsWith(`/API/V1/RUNS/${runId}/`))
    throw new FabroError("forbidden", `This token is only for run ${runId}.`);
}

function authenticate(c: RequestContext, { credentials }: Services): string {
  const header = c.req.header("authorization");
  const bearer = /^bearer +(\S+)$/i.exec(header ?? "")?.[1] ?? "";
  const runId = credentials.runOf(bearer);
  if (runId !== undefined) {
    checkScope(c, runId);
    return "run_token";
  }
  if (!c.env.isTcp && !bearer.startsWith(RUN_TOKEN_PREFIX)) return "socket";
  if (credentials.isToken(bearer)) return "token";
  if (header === undefined && credentials.isCookie(getCookie(c, SESSION_COOKIE) ?? "")) return "cookie";
  const cause = header === undefined ? "A token is needed" : "That token is wrong";
  throw new FabroError(
    "unauthorized",
    `${cause}. It is in the file token in the supervisor's home; the CLI takes it as FABRO_TOKEN.`,
  );
}

/** Lets a request in, or refuses it. */
export function guard(services: Services): MiddlewareHandler<Surroundings> {
  const user = owner();
  return (c, next) => {
    if (c.env.isTcp) checkSource(c, services);
    if (c.req.path !== SIGN_IN_PATH) c.set("actor", { ...user, auth_method: authenticate(c, services) });
    return next();
  };
}
