import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import type { RunFiles } from "./run-files.ts";

/** Undefined for a path that would lead out of the run's artifacts. */
export function artifactPath({ artifacts }: RunFiles, path: string): string | undefined {
  const absolute = resolve(artifacts, path);
  return absolute.startsWith(`${artifacts}/`) && !path.includes("\0") ? absolute : undefined;
}

export function storeArtifact(files: RunFiles, path: string, base64: string): void {
  const target = artifactPath(files, path);
  if (!target) throw new Error("its path leads out of the run");
  mkdirSync(dirname(target), { recursive: true, mode: 0o700 });
  writeFileSync(target, Buffer.from(base64, "base64"));
}

/** Every file under a directory, with its size. */
export function filesWithSizes(directory: string): { path: string; bytes: number }[] {
  const paths = existsSync(directory) ? readdirSync(directory, { recursive: true, encoding: "utf8" }).sort() : [];
  return paths.flatMap((path) => {
    const stats = statSync(join(directory, path), { throwIfNoEntry: false });
    return stats?.isFile() ? [{ path, bytes: stats.size }] : [];
  });
}
