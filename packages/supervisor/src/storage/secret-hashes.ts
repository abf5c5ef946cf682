// A run's environment is deleted when it ends, and its steps' diffs must still be masked. Hashes recognise the secrets.
import { createHash } from "node:crypto";
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { type Environment, Redactor, type Secret } from "@fabro/protocol";
import { type RunFiles, storedEnvironment } from "./run-files.ts";

export interface SecretHash extends Pick<Secret, "name" | "prefixes"> {
  /** Empty if the secret has `prefixes`, which then say where to look for it. */
  start: string;
  length: number;
  sha256: string;
}

const hashOf = (text: string): string => createHash("sha256").update(text).digest("hex");

/** Of every environment that the run has had, and that the runs before it had. */
export function secretHashesOf(files: RunFiles): SecretHash[] {
  const stored: SecretHash[] = existsSync(files.secretHashes)
    ? JSON.parse(readFileSync(files.secretHashes, "utf8"))
    : [];
  const current = new Redactor(storedEnvironment(files) ?? {}).secrets.map(
    ({ name, value, prefixes }): SecretHash => ({
      name,
      prefixes,
      start: prefixes ? "" : value.slice(0, 2),
      length: value.length,
      sha256: hashOf(value),
    }),
  );
  return [...new Map([...stored, ...current].map((hash) => [`${hash.name} ${hash.sha256}`, hash])).values()];
}

/** Deletes the run's environment, and keeps the hashes of its secrets. */
export function forgetEnvironment(files: RunFiles, hasSnapshots: boolean): void {
  try {
    if (!hasSnapshots || !existsSync(files.env)) return;
    const text = JSON.stringify(secretHashesOf(files));
    writeFileSync(`${files.secretHashes}.new`, text, { mode: 0o600, flush: true });
    renameSync(`${files.secretHashes}.new`, files.secretHashes);
  } finally {
    rmSync(files.env, { force: true });
  }
}

export function secretsIn(text: string, hashes: readonly SecretHash[]): Secret[] {
  return hashes.flatMap(({ name, prefixes, start, length, sha256 }) => {
    for (const prefix of prefixes ?? [""])
      for (let at = text.indexOf(prefix + start); at !== -1; at = text.indexOf(prefix + start, at + 1)) {
        const value = text.slice(at + prefix.length, at + prefix.length + length);
        if (hashOf(value) === sha256) return { name, value, prefixes };
      }
    return [];
  });
}

/** What a diff of the run must not show. */
export interface KnownSecrets {
  env: Environment;
  hashes: SecretHash[];
}

export function knownSecretsOf(files: RunFiles): KnownSecrets {
  return { env: storedEnvironment(files) ?? {}, hashes: secretHashesOf(files) };
}
