// Finding the secrets in a project's .env files and private keys.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import {
  hasKnownFormat,
  isEnvFile,
  looksLikePlaceholder,
  type Secret,
  secretsInEnvFile,
  secretsOf,
} from "@fabro/protocol";

const MAX_FILE_BYTES = 256 * 1024;
const MAX_DIRECTORIES = 300;
const KEY_FILE = /(?:\.(?:pem|key|p8)|(?:credentials|service.?account)[^/]*\.json|(?:\b|_)(?:key|rsa|ecdsa|ed25519))$/i;
const PRIVATE_KEY = /-----BEGIN [A-Z ]*PRIVATE KEY-----.*?-----END/gs;
const TEMPLATES = [".env.example", ".env.sample", ".env.template", ".env.dist"];

function orNothing<Item>(read: () => Item[]): Item[] {
  try {
    return read();
  } catch {
    // What cannot be read here cannot be shown to a model either.
    return [];
  }
}

function secretsInFile(path: string): Secret[] {
  return orNothing(() => {
    const stats = statSync(path);
    const text = stats.isFile() && stats.size <= MAX_FILE_BYTES ? readFileSync(path, "utf8") : "";
    if (isEnvFile(path) || TEMPLATES.includes(basename(path))) return secretsInEnvFile(text);
    return [...text.matchAll(PRIVATE_KEY)].flatMap(([block]) => secretsOf("PRIVATE_KEY", block, true));
  });
}

/** The secrets in these files, apart from placeholders that are unchanged from a template such as `.env.example`. */
export function secretsInFiles(paths: readonly string[]): Secret[] {
  return paths.flatMap((path) => {
    const found = secretsInFile(path);
    const templates = found.length > 0 ? TEMPLATES.flatMap((name) => secretsInFile(join(dirname(path), name))) : [];
    const isPlaceholder = (value: string): boolean =>
      looksLikePlaceholder(value) && !hasKnownFormat(value) && templates.some((other) => other.value === value);
    return found.filter(({ value, encodes = value }) => !isPlaceholder(encodes));
  });
}

/** The env files in `directory`, and in each directory above it up to `root`. */
export function envFilesAbove(directory: string, root = directory): string[] {
  const here = orNothing(() => readdirSync(directory).filter(isEnvFile).sort()).map((name) => join(directory, name));
  return directory.length <= root.length ? here : [...envFilesAbove(dirname(directory), root), ...here];
}

/** The env files and key files in a project's top MAX_DIRECTORIES directories, skipping hidden and dependency ones. */
export function envFilesBelow(root: string): string[] {
  const directories = [root];
  const files: string[] = [];
  for (const directory of directories) {
    for (const entry of orNothing(() => readdirSync(directory, { withFileTypes: true }))) {
      const path = `${directory}/${entry.name}`;
      // ssh-keygen writes NAME and NAME.pub.
      if (entry.name.endsWith(".pub") && existsSync(path.slice(0, -4))) files.push(path.slice(0, -4));
      if (!entry.isDirectory()) files.push(...(isEnvFile(entry.name) || KEY_FILE.test(entry.name) ? [path] : []));
      else if (directories.length < MAX_DIRECTORIES && !/^\.|^(?:node_modules|venv|vendor|target)$/.test(entry.name))
        directories.push(path);
    }
  }
  return [...new Set(files)].sort();
}
