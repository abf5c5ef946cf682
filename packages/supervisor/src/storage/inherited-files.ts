import type { Environment, NotificationTarget } from "@fabro/protocol";
import { type RunFiles, readSecrets, readTargets } from "./run-files.ts";
import { type SecretHash, secretHashesOf } from "./secret-hashes.ts";

/** What a fork or a continuation needs besides events. */
export function readInherited(files: RunFiles): {
  targets: NotificationTarget[];
  secrets: Environment;
  secretHashes: SecretHash[];
} {
  return { targets: readTargets(files), secrets: readSecrets(files), secretHashes: secretHashesOf(files) };
}
