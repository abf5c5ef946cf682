// The user's git settings, as a run's repository gets them: with no credential, and none that locates a repository.
import { resolve } from "node:path";
import { shellQuote } from "@fabro/protocol/text";
import type { Repo } from "../repo.ts";

/** Each key with its values, in order. */
export type Config = Record<string, string[]>;

/** Other sections belong to other programs, which often keep tokens there. */
const SECTIONS = new Set(
  `alias am apply author blame branch checkout commit committer core diff fetch filter format gpg http i18n lfs log merge
  notes protocol pull push rebase remote rerere ssh submodule tag url user`.split(/\s+/),
);
const NOT_COPIED =
  /^(?:core\.(?:repositoryformatversion|bare|worktree|fsmonitor|splitindex|untrackedcache|sharedrepository|excludesfile)|lfs\.storage)$/;
const SECRET_NAME = /token|secret|password|extraheader|cookie/;
/** A password in a URL, or a name that is long enough to be a token. */
const URL_CREDENTIAL = /(?<=\bhttps?:\/\/)(?:[^/@\s:]*:[^/\s]*|[^/@\s:]{20,})@/g;
const SECRET_VALUE = /\b(?:authorization:|(?:token|secret|password|api_?key)=)\s*[^\s$]/i;
const REMOTE_URL = /^remote\..*\.(?:push)?url$/;

const withoutCredential = (text: string): string => text.replace(URL_CREDENTIAL, "");

function toConfig(entries: readonly (readonly [string, string])[]): Config {
  const config: Config = {};
  for (const [key, value] of entries) config[key] = [...(config[key] ?? []), value];
  return config;
}

function splitEntry(entry: string): [string, string] {
  const at = entry.indexOf("\n");
  return at < 0 ? [entry, "true"] : [entry.slice(0, at), entry.slice(at + 1)];
}

/** Every setting that holds in the checkout. Includes are resolved, since their conditions would not match a workspace. */
export async function readUserConfig(checkout: Repo): Promise<Config> {
  const fields = await checkout.list(["config", "--list", "-z", "--show-scope"]);
  return toConfig(fields.filter((_, at) => at % 2 === 1 && fields[at - 1] !== "command").map(splitEntry));
}

/** Only parses: nothing that the text names is read or run. */
export async function parseConfig(repo: Repo, text: Uint8Array): Promise<Config> {
  return toConfig(
    (await repo.list(["config", "--file=-", "--no-includes", "--list", "-z"], { input: text })).map(splitEntry),
  );
}

export function formatConfig(config: Config): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const sections = new Map<string, string>();
  for (const [key, values] of Object.entries(config)) {
    const [, section, subsection, name] = /^([^.]+)(?:\.(.*))?\.([^.]+)$/s.exec(key) ?? [];
    const header = `[${section}${subsection === undefined ? "" : ` ${quoted(subsection)}`}]\n`;
    const lines = values.map((value) => `\t${name} = ${/^[\w./:@*+-]+$/.test(value) ? value : quoted(value)}\n`);
    sections.set(header, (sections.get(header) ?? "") + lines.join(""));
  }
  return [...sections].flat().join("");
}

/** What git needs to open a git directory that fabro makes. */
export function repositoryFormat(objectFormat: string, extensions: Config = {}): Config {
  const all = { ...(objectFormat !== "sha1" && { "extensions.objectformat": [objectFormat] }), ...extensions };
  return { "core.repositoryformatversion": [Object.keys(all).length > 0 ? "1" : "0"], "core.bare": ["false"], ...all };
}

export function configForRun(
  user: Config,
  from: { checkout: Repo; gitDirectory: string; objectFormat: string; isSandboxed: boolean },
): Config {
  const copied = Object.entries(user).flatMap(([key, values]) => {
    const [section = "", name = ""] = [key.split(".")[0], key.split(".").at(-1)];
    if (!SECTIONS.has(section) || NOT_COPIED.test(key) || SECRET_NAME.test(name)) return [];
    // A proxy needs its password. Left out, it is still read from the user's global settings.
    if (name === "proxy" && values.some((value) => value.includes("@"))) return [];
    return values
      .filter((value) => !SECRET_VALUE.test(value))
      .map((value) =>
        REMOTE_URL.test(key) && /^\.\.?\//.test(value) ? resolve(from.checkout.directory, value) : value,
      )
      .map((value) => [withoutCredential(key), withoutCredential(value)] as const);
  });
  const partialClone = user["extensions.partialclone"];
  return {
    ...repositoryFormat(from.objectFormat, partialClone && { "extensions.partialclone": partialClone }),
    "user.name": ["Fabro"],
    ...(!from.checkout.env.EMAIL && { "user.email": ["noreply@fabro.sh"] }),
    ...toConfig(copied),
    // Packing in the background would outlive the command that started it.
    "gc.auto": ["0"],
    "maintenance.auto": ["false"],
    // A sandbox has no signing key.
    ...(from.isSandboxed && { "commit.gpgsign": ["false"], "tag.gpgsign": ["false"] }),
    ...credentialHelpers(user, from.gitDirectory),
  };
}

/** Helpers that ask the user's repository each time, so that `git push` works and no secret is written down. */
function credentialHelpers(user: Config, gitDirectory: string): Config {
  const git = `git --git-dir=${shellQuote(gitDirectory)}`;
  // The empty value drops the helpers that global settings name.
  const helper = (script: string): string[] => ["", `!f() { test "$1" = get || return 0; ${script}; }; f`];
  const helpers: Config = Object.keys(user).some((key) => /^credential\.(?:.*\.)?helper$/.test(key))
    ? { "credential.usehttppath": ["true"], "credential.helper": helper(`${git} credential fill`) }
    : {};
  for (const [key, values] of Object.entries(user)) {
    const value = values.at(-1) ?? "";
    const read = `${git} config --get ${shellQuote(key)}`;
    if (
      /^https?:\/\/\S+$/.test(value) &&
      withoutCredential(value) !== value &&
      withoutCredential(key) === key &&
      !/proxy$/.test(key)
    ) {
      const password = /^\w+:\/\/[^/@]*:/.test(value) ? "" : "; echo password=";
      helpers[`credential.${withoutCredential(value)}.helper`] = helper(`printf 'url=%s\\n' "$(${read})"${password}`);
    }
    const header = /^http\.(.*\.)?extraheader$/.exec(key);
    if (header && /^authorization: basic /i.test(value) && withoutCredential(key) === key) {
      const answer = `IFS=: read -r name word; printf 'username=%s\\npassword=%s\\n' "$name" "$word"`;
      helpers[`credential.${header[1] ?? ""}helper`] = helper(`${read} | sed 's/.* //' | base64 -d | { ${answer}; }`);
    }
  }
  return helpers;
}
