import { existsSync, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { excerpt, messageOf, notice, type RunSpec, workingDirectoryOf } from "@fabro/protocol";
import picomatch from "picomatch";
import type { RunContext } from "../run-context.ts";
import { sandboxAt } from "./sandbox.ts";

const MAX_FILES = 100;
const MAX_BYTES_EACH = 10 * 1024 * 1024;
const MAX_BYTES = 50 * 1024 * 1024;

/** Links are not followed, so nothing outside the directory is found. */
function* filesUnder(root: string, directory: string): Generator<string> {
  for (const entry of readdirSync(join(root, directory), { withFileTypes: true }).sort((a, b) =>
    a.name < b.name ? -1 : 1,
  )) {
    if (entry.isFile()) yield join(directory, entry.name);
    else if (entry.isDirectory() && entry.name !== ".git" && entry.name !== "node_modules")
      yield* filesUnder(root, join(directory, entry.name));
  }
}

/** Whether `[run.artifacts] include` names the file at an absolute path. */
export function artifactMatcher(spec: RunSpec): (file: string) => boolean {
  const globs = (spec.settings.artifacts ?? []).map((glob) =>
    glob.includes("/") ? glob.replace(/\/$/, "/**") : `**/${glob}`,
  );
  const [root, isMatch] = [workingDirectoryOf(spec), picomatch(globs, { dot: true })];
  return (file) => isMatch(relative(root, file));
}

/** Stores the files that `[run.artifacts] include` names, ignored ones too. Returns how many. */
export function collectArtifacts(run: RunContext): number {
  const { spec, state, reporter } = run;
  const root = workingDirectoryOf(spec);
  if (!spec.settings.artifacts?.length || state.isDryRun || !existsSync(root)) return 0;
  if (!sandboxAt(run).shows(realpathSync(root))) return 0;
  const isWanted = artifactMatcher(spec);
  const skipped: string[] = [];
  let [count, total] = [0, 0];
  try {
    for (const path of filesUnder(root, "")) {
      if (!isWanted(join(root, path))) continue;
      const { size: bytes } = statSync(join(root, path));
      if (count >= MAX_FILES || bytes > MAX_BYTES_EACH || total + bytes > MAX_BYTES) {
        skipped.push(path);
        continue;
      }
      reporter.artifact(path, readFileSync(join(root, path)));
      reporter.emit({ event: "artifact.captured", properties: { path, bytes } });
      count++;
      total += bytes;
    }
  } catch (error) {
    reporter.emit(notice("warn", "artifacts_failed", `Not all artifacts were collected: ${messageOf(error)}`));
  }
  const limits = "the limits (100 files, 10 MiB each, 50 MiB in all)";
  if (skipped.length > 0)
    reporter.emit(
      notice("warn", "artifacts_skipped", `Skipped files over ${limits}: ${excerpt(skipped.join(", "), 400)}`),
    );
  return count;
}
