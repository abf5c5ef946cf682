import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { appendFileSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Home } from "@fabro/system";

export const RUN_TOKEN_PREFIX = "fabro_run_";
export const COOKIE_SECONDS = 30 * 86_400;
const CODE_MS = 10 * 60_000;
const RUN_TOKEN_MS = 86_400_000;

const random = (): string => randomBytes(32).toString("hex");
const signature = (key: string, text: string): string => createHmac("sha256", key).update(text).digest("hex");
/** Digests have one length, so the time taken tells nothing of either text. */
const isSame = (a: string, b: string): boolean =>
  timingSafeEqual(Buffer.from(signature("", a)), Buffer.from(signature("", b)));

/** The home's token, and what is derived from it. It is read each time, so deleting its file ends every sign-in at once. */
export class Credentials {
  readonly #home: Home;
  /** By code: when it lapses. */
  readonly #codes = new Map<string, number>();

  constructor(home: Home) {
    this.#home = home;
  }

  /** Makes it if there is none. */
  token(): string {
    const { token: path, root } = this.#home;
    const stored = existsSync(path) ? readFileSync(path, "utf8").trim() : "";
    if (stored !== "") return stored;
    // A home that an earlier release made does not yet keep it out of a repository's snapshots.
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
    for (const [code, lapsesAt] of this.#codes) if (lapsesAt < Date.now()) this.#codes.delete(code);
    const code = random().slice(0, 32);
    this.#codes.set(code, Date.now() + CODE_MS);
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
    return this.#seal("cookie", COOKIE_SECONDS * 1000);
  }

  isCookie(value: string): boolean {
    return this.#unseal(value) === "cookie";
  }

  /** The other half of a sign-in. A page keeps it in local storage, which no other port can read. */
  newBrowserKey(): string {
    return this.#seal("browser", COOKIE_SECONDS * 1000);
  }

  isBrowserKey(value: string): boolean {
    return this.#unseal(value) === "browser";
  }

  /** It reads one run, and does nothing else. */
  runToken(runId: string): string {
    return this.#seal(RUN_TOKEN_PREFIX + runId, RUN_TOKEN_MS);
  }

  runOf(token: string): string | undefined {
    return token.startsWith(RUN_TOKEN_PREFIX) ? this.#unseal(token)?.slice(RUN_TOKEN_PREFIX.length) : undefined;
  }

  #seal(subject: string, lifeMs: number): string {
    const claim = `${subject}.${Date.now() + lifeMs}`;
    return `${claim}.${signature(this.token(), claim)}`;
  }

  #unseal(sealed: string): string | undefined {
    const [subject, lapsesAt, given = ""] = sealed.split(".");
    return Number(lapsesAt) > Date.now() && isSame(given, signature(this.token(), `${subject}.${lapsesAt}`))
      ? subject
      : undefined;
  }
}
