import { existsSync, readdirSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, relative } from "node:path";
import { BROWSER_KEY_FRAGMENT } from "@fabro/protocol";
import { type Home, isInside } from "@fabro/system";
import { setCookie } from "hono/cookie";
import { html } from "hono/html";
import { getMimeType } from "hono/utils/mime";
import { COOKIE_SECONDS } from "../access/credentials.ts";
import { textOf } from "./body.ts";
import type { Api, RequestContext, Services } from "./context.ts";
import { hasCookie, SIGN_IN_PATH } from "./guard.ts";

/** Set on every TCP response, so that injected content cannot run, or load from or send to another origin. */
export const BROWSER_HEADERS = {
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "same-origin",
  "cache-control": "no-store",
};

const MAX_FORM_BYTES = 4096;
const ourPage = (path = ""): string => (/^\/(?:new|runs\/\w+)$/.test(path) ? path : "/");

/** Self-contained, since the app's own files need a sign-in. */
export function signInPage(c: RequestContext, home: Home, next: string | undefined, problem = ""): Response {
  const path = isInside(home.token, homedir()) ? `~/${relative(homedir(), home.token)}` : home.token;
  const page = `<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width,initial-scale=1">
<title>Sign in · fabro</title><link rel="icon" href="data:,">
<style>:root{color-scheme:light dark;font:16px/1.5 system-ui}main{max-width:26rem;margin:18vh auto;padding:0 1rem;overflow-wrap:anywhere}
form{display:grid;gap:.5rem}input,button{font:inherit;padding:.5rem .75rem;border:1px solid #8888;border-radius:8px}
button{background:#4f46e5;color:#fff;cursor:pointer}p code{white-space:nowrap}</style>
<main><h1>Sign in to fabro</h1>${problem && `<p role="alert"><strong>${problem}</strong></p>`}
<p>Run <code>fabro web</code> for a link that signs you in, or <code>fabro web --phone</code> for a QR code.</p>
<form method="post" action="${SIGN_IN_PATH}"><input type="hidden" name="next" value="${ourPage(next)}">
<label for="token">Or paste what is in <code>${html`${path}`}</code></label>
<input id="token" name="token" type="password" autocomplete="off" required><button>Sign in</button></form></main></html>`;
  return c.html(page, 401);
}

/** Adds the sign-in routes and serves the built web app. */
export function addPages(app: Api, { home, web, credentials, appDirectory = "" }: Services): void {
  const signIn = (c: RequestContext, next: string | undefined): Response => {
    setCookie(c, credentials.cookieName(), credentials.newCookie(), {
      httpOnly: true,
      secure: `https://${c.req.header("host")}` === web.publicUrl || c.req.header("x-forwarded-proto") === "https",
      sameSite: "Lax",
      path: "/",
      maxAge: COOKIE_SECONDS,
    });
    // The key goes in the URL fragment, which browsers never send to a server, not even in a Referer.
    return c.redirect(ourPage(next) + BROWSER_KEY_FRAGMENT + credentials.newBrowserKey(), 303);
  };

  app.get(SIGN_IN_PATH, (c) => {
    const { code = "", next } = c.req.query();
    if (credentials.redeem(code)) return signIn(c, next);
    // A used link still leads a signed-in browser to its page. The cookie is never traded for a key.
    if (code && hasCookie(c, credentials)) return c.redirect(ourPage(next), 303);
    return signInPage(c, home, next, code && "That sign-in link was already used or has expired.");
  });

  app.post(SIGN_IN_PATH, async (c) => {
    const { token = "", next } = Object.fromEntries(new URLSearchParams(await textOf(c.env.incoming, MAX_FORM_BYTES)));
    return credentials.isToken(token.trim()) ? signIn(c, next) : signInPage(c, home, next, "That is not the token.");
  });

  const file = (c: RequestContext, name: string, headers = {}): Response | Promise<Response> =>
    existsSync(appDirectory) && readdirSync(appDirectory).includes(name)
      ? c.body(readFileSync(join(appDirectory, name)), 200, {
          "content-type": getMimeType(name) ?? "text/plain",
          ...headers,
        })
      : c.notFound();
  app.on("GET", ["/", "/new", "/runs/:id"], (c) => file(c, "index.html"));
  // Asset names contain a content hash, so they can be cached indefinitely.
  app.get("/assets/:name", (c) =>
    file(c, c.req.param("name"), { "cache-control": "private, max-age=31536000, immutable" }),
  );
}
