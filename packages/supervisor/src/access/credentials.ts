import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Home } from "@fabro/system";

export const RUN_TOKEN_PREFIX = "fabro_run_";
export const COOKIE_SECONDS = 30 * 86_400;
const CODE_TTL_MS = 10 * 60_000;
const RUN_TOKEN_TTL_MS = 86_400_000;

const random = (): string => randomBytes(32).toString("hex");
const signature = (key: string, text: string): string => createHmac("sha256", key).update(text).digest("hex");
/** Compares fixed-length digests, so that timing reveals nothing about either text. */
const isSame = (a: string, b: string): boolean =>
  timingSafeEqual(Buffer.from(signature("", a)), Buffer.from(signature("", b)));

/** The home's token and the credentials derived from it. Never cached, so deleting the file signs everyone out. */
export class Credentials {
  readonly #home: Home;
  /** The expiry time of each one-time sign-in code. */
  readonly #codes = new Map<string, number>();

  constructor(home: Home) {
    this.#home = home;
  }

  /** Creates the token file if there is none. */
  token(): string {
    const { token: path, root } = this.#home;
    const stored = existsSync(path) ? readFileSync(path, "utf8").trim() : "";
    if (stored !== "") return stored;
    // The .gitignore of a home from an earlier release lacks the token, which could then end up in a snapshot.
    const ignores = join(root, ".gitignore");
    if (existsSync(ignores) && !readFileSync(ignores, "utf8").includes("/token\n")) appendFileSync(ignores, "/token\n");
    const made = `fabro_dev_${random()}`;
    writeFileSync(path, `${made}\n`, { mode: 0o600 });
    return made;
  }

  isToken(given: string): boolean {
    return isSame(given, this.token());
  }

  newCode(): string {
    for (const [code, expiresAt] of this.#codes) if (expiresAt < Date.now()) this.#codes.delete(code);
    const code = random().slice(0, 32);
    this.#codes.set(code, Date.now() + CODE_TTL_MS);
    return code;
  }

  /** True at most once for each code. */
  redeem(code: string): boolean {
    return (this.#codes.get(code) ?? 0) > Date.now() && this.#codes.delete(code);
  }

  /** A browser keeps one cookie of a name for all ports of a host, so each home has its own name. */
  cookieName(): string {
    return `__fabro_session_${signature(this.token(), "cookie name").slice(0, 12)}`;
  }

  newCookie(): string {
    return this.#sign("cookie", COOKIE_SECONDS * 1000);
  }

  isCookie(value: string): boolean {
    return this.#verify(value) === "cookie";
  }

  /** Required along with the cookie. The page keeps it in local storage, which no other port can read. */
  newBrowserKey(): string {
    return this.#sign("browser", COOKIE_SECONDS * 1000);
  }

  isBrowserKey(value: string): boolean {
    return this.#verify(value) === "browser";
  }

  /** A token that allows only reading one run. */
  runToken(runId: string): string {
    return this.#sign(RUN_TOKEN_PREFIX + runId, RUN_TOKEN_TTL_MS);
  }

  runOf(token: string): string | undefined {
    return token.startsWith(RUN_TOKEN_PREFIX) ? this.#verify(token)?.slice(RUN_TOKEN_PREFIX.length) : undefined;
  }

  #sign(subject: string, lifeMs: number): string {
    const claim = `${subject}.${Date.now() + lifeMs}`;
    return `${claim}.${signature(this.token(), claim)}`;
  }

  #verify(signed: string): string | undefined {
    const [subject, expiresAt, given = ""] = signed.split(".");
    return Number(expiresAt) > Date.now() && isSame(given, signature(this.token(), `${subject}.${expiresAt}`))
      ? subject
      : undefined;
  }
}
