// Which variables hold credentials, and which part of a value is secret. Decided by name and format, never entropy.

/** A value that must not be shown, and the variable that it came from. */
export interface Secret {
  name: string;
  value: string;
  /** For a short or ordinary value, which is a secret only where one of these comes before it. */
  prefixes?: string[];
  /** The value that this one is an encoding of. */
  encodes?: string;
  /** The value is committed or a placeholder, so a file tool restores it wherever the model puts its mask. */
  isPublic?: boolean;
}

const SECRET_WORD = /(?:SECRET|PASSWORD|PASSWD|PASSPHRASE|TOKEN|APIKEY|BEARER)$/;
const QUALIFIED_KEY = /(?:^|_)(?:API|ACCESS|PRIVATE|SECRET|MASTER|SIGNING|ENCRYPTION|LICENSE)_?KEYS?(?:_|$)/;
/** These endings are ambiguous: they also name other things, and files that hold a credential. */
const WEAK_ENDING = /(?:_(?:KEY|PAT|PWD|PASS|PW|AUTH|SALT|SECRETS)|CREDENTIALS?)$/;
/** Names that say where a credential is or how it is used, and do not hold one. */
const ABOUT_A_CREDENTIAL =
  /_(?:FILE|PATH|DIR|URL|URI|ENDPOINT|HOST|PORT|SOCK|ID|ARN|NAME|USER|USERNAME|HEADER|LIMIT|BUDGET|TTL|LENGTH|SIZE|COUNT|TYPE|MODE|HELPER|COMMAND|CMD|ENABLED|REQUIRED|EXPIRY|EXPIRES|EXPIRATION|TIMEOUT|IN|MS|SECONDS|MINUTES|DAYS|HOURS|ROUNDS|REGION|PREFIX|ISSUER|AUDIENCE|ALGORITHM|PROVIDER|BACKEND|STORE|SCOPES?|VERSION|FIELD|DOMAIN|POLICY|LIFETIME)$/;
const NO_CREDENTIAL =
  /(?:^|_)(?:PUBLIC|PUBLISHABLE|PUB|CACHE|SORT|PRIMARY|PARTITION|FOREIGN|PROJECT|ISSUE)_(?:\w+_)?KEY$|(?:TOKEN|LOCAL|SESSION)_STORAGE_KEY$/;
/** A gateway's headers, one `Name: value` to a line. */
const HEADER_LINES = /_CUSTOM_HEADERS$/;
const SECRET_HEADER_LINE = /^\s*([\w-]*(?:key|token|auth|secret|cookie|pass)[\w-]*\s*:\s*(?:Bearer |Basic )?)(.+)$/gim;
const FLAG = /^(?:[01]|true|false|yes|no|on|off|none|null)$/i;
const FILE_PATH = /^(?:~|\.{0,2})\/[\w./ @-]*$/;
const KNOWN_FORMAT =
  /^(?:gh[pousr]_|github_pat_|glpat-|sk-(?:ant|proj|or)-|[sr]k_(?:live|test)_|xox[abpr]-|npm_|hf_)[\w-]{16,}$/;

/** In a URL, the password, or a name that is long enough to be a token. */
const IN_URL = /(:\/\/[^/\s:@]*:)([^/\s]+)@|(:\/\/)([^/\s:@]{20,})@/g;
/** In a query or a connection string. */
const IN_PARAMETER =
  /((?:^|[?&;\s])(?:password|pwd|(?:access_|auth_)?token|api_?key|accountkey|secret)=)((?<=[?&]\w+=)[^&\s"']+|[^;\s"']+)/gi;

const VARIABLE_REFERENCE = /^\$(?:[A-Z_][A-Z_\d]*|\{.*\}|\(.*)$/s;
const MIN_DISTINCT_LENGTH = 8;
const ORDINARY_WORD = /^(?:[A-Z]?[a-z]{1,15}\d{0,3}|[A-Z]{1,15}|\d{1,10})$/;

const toUpperSnakeCase = (name: string): string =>
  name
    .replace(/([a-z])([A-Z])/g, "$1_$2")
    .replace(/\W/g, "_")
    .toUpperCase();

export const hasKnownFormat = (value: string): boolean => KNOWN_FORMAT.test(value);

/** Such as `dev-secret-change-me` or `test_key_123`. */
export function looksLikePlaceholder(value: string): boolean {
  return value.split(/[-_. ]/).every((word) => /^(?:[A-Z]?[a-z]{0,15}|[A-Z]{1,15})\d{0,6}$/.test(word));
}

export function isCredential(name: string, value = ""): boolean {
  if (KNOWN_FORMAT.test(value) || HEADER_LINES.test(name)) return true;
  const words = toUpperSnakeCase(name);
  if (ABOUT_A_CREDENTIAL.test(words)) return false;
  if (SECRET_WORD.test(words)) return true;
  if (FLAG.test(value) || NO_CREDENTIAL.test(words)) return false;
  if (words.split("_").some((word) => SECRET_WORD.test(word)) || QUALIFIED_KEY.test(words)) return true;
  return WEAK_ENDING.test(words) && !FILE_PATH.test(value);
}

/** The ways in which shells, JSON, YAML and TOML put a value after a name. */
export function assignmentsTo(name: string): string[] {
  const quotes = ["", '"', "'"];
  return quotes.flatMap((close) =>
    ["=", " = ", ":", ": "].flatMap((sign) => quotes.map((open) => name + close + sign + open)),
  );
}

/** The forms in which programs print a value: JSON, URL-encoded, or Base64 (as in an Authorization header). */
function encodingsOf(value: string): string[] {
  const bytes = String.fromCharCode(...new TextEncoder().encode(value));
  // Base64 goes in groups of three bytes, so the groups that lie wholly inside the value depend on where it starts.
  const base64 = [0, 1, 2].map((skipped) => btoa(bytes.slice(skipped, bytes.length - ((bytes.length - skipped) % 3))));
  return [JSON.stringify(value).slice(1, -1), new URLSearchParams({ "": value }).toString().slice(1), ...base64];
}

function secret(name: string, value: string, prefixes: () => string[]): Secret[] {
  if (value === "" || FLAG.test(value) || VARIABLE_REFERENCE.test(value)) return [];
  const isDistinct = value.length >= MIN_DISTINCT_LENGTH && !ORDINARY_WORD.test(value);
  if (!isDistinct) return [{ name, value, prefixes: prefixes() }];
  const encoded = encodingsOf(value).filter((form) => form !== value && form.length >= MIN_DISTINCT_LENGTH);
  return [{ name, value }, ...encoded.map((form) => ({ name: `${name}_ENCODED`, value: form, encodes: value }))];
}

/** `isWhole` means that the whole value is a credential. Other variables may still contain a password, as in a URL. */
export function secretsOf(name: string, given: string, isWhole = isCredential(name, given)): Secret[] {
  const value = given.trim();
  if (HEADER_LINES.test(name))
    return [...value.matchAll(SECRET_HEADER_LINE)].flatMap(([, before = "", part = ""]) =>
      secret(name, part.trim(), () => [before]),
    );
  // A private key or a service account is printed with many kinds of line break and indentation.
  const lines = value.split(/\n|\\n/);
  if (isWhole && lines.length > 1)
    return lines.flatMap((line) => line.match(/[\w+/=]{20,}/g) ?? []).map((run) => ({ name, value: run }));

  const isWebhook = /WEBHOOK/i.test(name) && /^https:\/\/[^/]+\/.*[\w-]{20}/.test(value);
  const parts = [...value.matchAll(IN_URL), ...value.matchAll(IN_PARAMETER)].flatMap(([, ...groups]) => {
    const [before = "", part = ""] = groups.filter((group) => group !== undefined);
    const decoded = new URLSearchParams(`a=${part.replaceAll("+", "%2B")}`).get("a") ?? part;
    return [...new Set([part, decoded])].flatMap((each) => secret(name, each, () => [before]));
  });
  return [...(isWhole || isWebhook ? secret(name, value, () => assignmentsTo(name)) : []), ...parts];
}

/** Whether `path` is a file of variables, such as `.env`, and not a template such as `.env.example`. */
export function isEnvFile(path: string): boolean {
  const name = path.slice(path.lastIndexOf("/") + 1);
  return (
    /^\.env|\.env$|^\.npmrc$|^\.dev\.vars$/.test(name) &&
    !/[.\-_](?:example|sample|template|dist|defaults)\b/.test(name)
  );
}

/** Also reads lines that are commented out or overridden, which a dotenv parser would skip. */
export function secretsInEnvFile(text: string): Secret[] {
  const assignment =
    /^[\uFEFF \t#]*(?:export[ \t]+|\/\/\S*:)?([\w.-]+)[ \t]*=[ \t]*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|(.*))/gm;
  return [...text.matchAll(assignment)].flatMap(([, name = "", double, single, bare = ""]) =>
    secretsOf(name, double ?? single ?? bare.replace(/(?:^|[ \t])#.*/, "")),
  );
}
