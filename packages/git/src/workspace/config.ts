// The user's git settings as a run's repository gets them: without credentials, or settings that locate a repository.
import { isAbsolute, join, relative, resolve } from "node:path";
import { shellQuote } from "@fabro/protocol";
import { isInside } from "@fabro/system";
import type { Repo } from "../repo.ts";

/** Each key with its values, in order. */
export type Config = Record<string, string[]>;

/** These locate or maintain the user's repository, or hold logins. */
const NOT_COPIED =
  /^(?:(?:extensions|include|includeif|credential|index|gc|maintenance|safe|sendemail|imap)\..*|core\.(?:repositoryformatversion|bare|worktree|fsmonitor|splitindex|untrackedcache|sharedrepository|excludesfile|logallrefupdates)|lfs\.storage)$/;
const SECRET_NAME = /token|secret|pass|auth$|apikey|accesskey|extraheader|cookie/;
/** A password in a URL, or a name that is long enough to be a token. */
const URL_CREDENTIAL = /(?<=\bhttps?:\/\/)(?:[^/@\s:]*:[^/\s]*|[^/@\s:]{20,})@/gi;
/** Values that are commands, and so may hold anything. */
const COMMAND = /^(?:alias\..*|core\.(?:sshcommand|askpass|gitproxy)|(?:diff|merge|filter)\..*\..*)$/;
const SECRET_IN_COMMAND = /authorization|bearer|token|secret|passw|sshpass|api[_-]?key|\s(?:-u|--user)[\s=]*\S+:/i;
const BASIC_HEADER = /^authorization: basic /i;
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

async function readScopedConfig(checkout: Repo): Promise<{ scope?: string; entry: [string, string] }[]> {
  const fields = await checkout.list(["config", "--list", "-z", "--show-scope"]);
  return fields
    .flatMap((field, at) => (at % 2 === 1 ? { scope: fields[at - 1], entry: splitEntry(field) } : []))
    .filter(({ scope }) => scope !== "command");
}

/**
 * `config` is every setting in effect in the checkout. Includes are resolved, as their conditions would not match a
 * workspace. `globalConfig` is what git finds in any repository of this user's.
 */
export async function readUserConfig(checkout: Repo): Promise<{ config: Config; globalConfig: Config }> {
  const all = await readScopedConfig(checkout);
  const global = all.some(({ entry: [key] }) => key.startsWith("includeif."))
    ? await readScopedConfig(checkout.using({ GIT_DIR: "/dev/null" }))
    : all.filter(({ scope }) => scope !== "local" && scope !== "worktree");
  return { config: toConfig(all.map(({ entry }) => entry)), globalConfig: toConfig(global.map(({ entry }) => entry)) };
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

/** Maps an absolute path in the user's git directory or checkout to the same place in the working tree `directory`. */
export function inWorkspace(
  path: string,
  user: { checkout: Repo; commonDirectory: string },
  directory: string,
): string {
  if (!isAbsolute(path)) return path;
  if (isInside(path, user.commonDirectory)) return join(directory, ".git", relative(user.commonDirectory, path));
  return isInside(path, user.checkout.directory) ? join(directory, relative(user.checkout.directory, path)) : path;
}

function isSecret(key: string, value: string): boolean {
  const name = key.split(".").at(-1) ?? "";
  if (COMMAND.test(key)) return SECRET_IN_COMMAND.test(value);
  return SECRET_NAME.test(name) || (name === "proxy" && value.includes("@"));
}

/** Whether this setting is a login that a remote needs, and that no credential helper can replace. */
function isUncopiableLogin([key, value]: readonly [string, string]): boolean {
  if (!/^(?:url\.|http\.|core\.sshcommand$|remote\..*\.proxy$)/.test(key) || BASIC_HEADER.test(value)) return false;
  return isSecret(key, value) || withoutCredential(key) !== key;
}

export function configForRun(
  from: {
    config: Config;
    globalConfig: Config;
    checkout: Repo;
    gitDirectory: string;
    commonDirectory: string;
    objectFormat: string;
  },
  { directory, isSandboxed }: { directory: string; isSandboxed: boolean },
): Config {
  const { config: user, globalConfig, checkout } = from;
  // Only a sandbox hides the global settings. Their values come first in each list.
  const entries = Object.entries(user).flatMap(([key, values]) =>
    values.slice(isSandboxed ? 0 : (globalConfig[key]?.length ?? 0)).map((value) => [key, value] as const),
  );
  const isIncluded = !isSandboxed && entries.some(isUncopiableLogin);
  const relocate = (key: string, value: string): string => {
    if (REMOTE_URL.test(key) && /^\.\.?\//.test(value)) return resolve(checkout.directory, value);
    return key === "core.hookspath" ? inWorkspace(value, from, directory) : value;
  };
  const copied = entries
    .filter(([key, value]) => !NOT_COPIED.test(key) && !isSecret(key, value))
    // These would count twice beside the included file.
    .filter(([key]) => !isIncluded || !/^(?:remote|branch|url)\./.test(key))
    .map(([key, value]) => [withoutCredential(key), withoutCredential(relocate(key, value))] as const);
  const partialClone = user["extensions.partialclone"];
  return {
    // Git reads the user's own file each time, so its secrets are never copied.
    ...(isIncluded && { "include.path": [join(from.commonDirectory, "config")] }),
    ...repositoryFormat(from.objectFormat, partialClone && { "extensions.partialclone": partialClone }),
    // fabro reads HEAD's reflog to work out which changes are the run's.
    "core.logallrefupdates": ["true"],
    ...(!user["user.name"] && { "user.name": ["Fabro"] }),
    ...(!user["user.email"] && !checkout.env.EMAIL && { "user.email": ["noreply@fabro.sh"] }),
    ...toConfig(copied),
    // Packing in the background would outlive the command that started it.
    "gc.auto": ["0"],
    "maintenance.auto": ["false"],
    // A sandbox has no signing key.
    ...(isSandboxed && { "commit.gpgsign": ["false"], "tag.gpgsign": ["false"] }),
    ...(!isSandboxed && credentialHelpers(user, from.gitDirectory)),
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
      /^https?:\/\/\S+$/i.test(value) &&
      withoutCredential(value) !== value &&
      withoutCredential(key) === key &&
      !/proxy$/.test(key)
    ) {
      const password = /^\w+:\/\/[^/@]*:/.test(value) ? "" : "; echo password=";
      helpers[`credential.${withoutCredential(value)}.helper`] = helper(`printf 'url=%s\\n' "$(${read})"${password}`);
    }
    const header = /^http\.(.*\.)?extraheader$/.exec(key);
    if (header && BASIC_HEADER.test(value) && withoutCredential(key) === key) {
      const answer = `IFS=: read -r name word; printf 'username=%s\\npassword=%s\\n' "$name" "$word"`;
      helpers[`credential.${header[1] ?? ""}helper`] = helper(`${read} | sed 's/.* //' | base64 -d | { ${answer}; }`);
    }
  }
  return helpers;
}
