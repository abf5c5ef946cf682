import { userInfo } from "node:os";
import { ACTOR_HEADER, type Actor, BROWSER_KEY_HEADER, FabroError } from "@fabro/protocol";
import { ActingFor } from "@fabro/protocol/api";
import type { MiddlewareHandler } from "hono";
import { getCookie } from "hono/cookie";
import { type Credentials, RUN_TOKEN_PREFIX } from "../access/credentials.ts";
import type { HonoEnv, RequestContext, Services } from "./context.ts";

export const SIGN_IN_PATH = "/sign-in";
/** The app's own files, which are the same for everyone and tell nothing of any run. */
const STATIC_PATH = /^\/(?:|new|runs\/[^/]+|assets\/[^/]+|openapi\.json)$/;
const RECHECK_MS = 250;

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

/** The owner may say that a request is someone else's, which never allows more than their own. */
function actorIn(header: string): Actor {
  try {
    const given = ActingFor.parse(JSON.parse(decodeURIComponent(header)));
    if (given.kind === "agent") return given;
    return {
      kind: "user",
      identity: { issuer: "slack", subject: given.user_id },
      login: given.name,
      auth_method: "slack",
    };
  } catch {
    throw new FabroError("invalid_request", `The header ${ACTOR_HEADER} does not name an agent or a Slack user.`);
  }
}

function checkSource(c: RequestContext, { web }: Services): void {
  const host = c.req.header("host")?.toLowerCase() ?? "";
  const isPublic = `https://${host.replace(/:443$/, "")}` === web.publicUrl;
  if (!isPublic && !web.isOurName(host.replace(/:\d+$/, "")))
    throw new FabroError(
      "forbidden_host",
      "The Host header does not name this server. Behind a proxy, set url under [server.web], and run fabro web again.",
    );
  const origin = c.req.header("origin");
  // Some proxies replace the Host header with the address that they forward to.
  const origins = [web.publicUrl, isPublic ? undefined : `http://${host}`];
  // A page on another port of this host is sent our cookie, and sends no Origin when it only embeds a resource.
  const isEmbedded =
    /-site$/.test(c.req.header("sec-fetch-site") ?? "") && c.req.header("sec-fetch-dest") !== "document";
  if (isEmbedded || (origin !== undefined && !origins.includes(origin.toLowerCase())))
    throw new FabroError("forbidden_origin", "Requests from other sites are refused.");
}

function checkScope(c: RequestContext, runId: string): void {
  if (c.req.method !== "GET") throw new FabroError("forbidden", "This token is read-only.");
  if (!`${c.req.path}/`.toUpperCase().startsWith(`/API/V1/RUNS/${runId}/`))
    throw new FabroError("forbidden", `This token is only for run ${runId}.`);
}

export function hasCookie(c: RequestContext, credentials: Credentials): boolean {
  return credentials.isCookie(getCookie(c, credentials.cookieName()) ?? "");
}

/** Browsers send the cookie to every port, even an agent's dev server, so data also needs the browser key. */
function isSignedIn(c: RequestContext, credentials: Credentials): boolean {
  if (!hasCookie(c, credentials)) return false;
  return STATIC_PATH.test(c.req.path) || credentials.isBrowserKey(c.req.header(BROWSER_KEY_HEADER) ?? "");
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
  if (header === undefined && isSignedIn(c, credentials)) return "cookie";
  const cause = header === undefined ? "A token is needed" : "That token is wrong";
  throw new FabroError(
    "unauthorized",
    `${cause}. Find it in the file "token" in the supervisor's home, and pass it to the CLI as FABRO_TOKEN.`,
  );
}

/** A stream can stay open for days, and must not outlast the credentials that opened it. */
function endWhenRevoked(c: RequestContext, services: Services): void {
  const { outgoing } = c.env;
  const timer = setInterval(() => {
    if (outgoing.destroyed) return clearInterval(timer);
    try {
      authenticate(c, services);
    } catch {
      outgoing.destroy();
    }
  }, RECHECK_MS).unref();
  outgoing.once("close", () => clearInterval(timer));
}

/** Middleware that checks a request's host, origin and credentials, and sets its actor. */
export function guard(services: Services): MiddlewareHandler<HonoEnv> {
  const user = owner();
  return (c, next) => {
    if (c.env.isTcp) checkSource(c, services);
    if (c.req.path === SIGN_IN_PATH) return next();
    const auth_method = authenticate(c, services);
    const actingFor = c.req.header(ACTOR_HEADER);
    c.set("actor", actingFor ? actorIn(actingFor) : { ...user, auth_method });
    if (auth_method !== "socket") endWhenRevoked(c, services);
    return next();
  };
}
