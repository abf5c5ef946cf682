import { join } from "node:path";
import { isEnvFile } from "@fabro/protocol/credentials";
import { workingDirectoryOf } from "@fabro/protocol/directories";
import { envFilesAbove, envFilesBelow, secretsInFiles } from "@fabro/protocol/node/env-files";
import type { RunContext } from "./run-context.ts";
import { workspaceOf } from "./workspace.ts";

/** Adds the secrets of the project's .env files to those of the environment. Call it again once they may have changed. */
export function learnSecrets(run: RunContext): void {
  const { source_directory: start, repository_root: root = start } = run.spec;
  const workspace = workspaceOf(run);
  // The originals come first, since the copies may still be under way.
  const copied = workspace?.copiedPaths().filter(isEnvFile) ?? [];
  const files = workspace
    ? [
        ...envFilesAbove(start, root),
        ...[root, workspace.directory].flatMap((top) => copied.map((path) => join(top, path))),
        ...envFilesAbove(workingDirectoryOf(run.spec), workspace.directory),
      ]
    : [...envFilesAbove(start, root), ...envFilesBelow(start)];
  run.redactor.add(secretsInFiles([...new Set(files)]));
}
