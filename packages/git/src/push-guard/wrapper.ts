// A run's own commits lose their secrets only when the stage ends, so a `git push` inside the stage is checked first.
// A pre-push hook could not do that: `core.hooksPath` and `--no-verify` turn it off, and Git LFS wants the file for itself.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { directoriesOnPath } from "@fabro/protocol/node/bubblewrap";
import { shellQuote } from "@fabro/protocol/text";
import { readIfThere, replaceFile } from "../files.ts";
import type { Workspace } from "../workspace/workspace.ts";

export interface PushGuard {
  /** The PATH for the run's commands. */
  path: string;
  /** What a sandbox has to be shown. */
  files: string[];
}

function wrapperScript(git: string, check: readonly string[]): string {
  return `#!/bin/sh
# Written by fabro. It checks a push for secrets, and passes every command on to git.
is_value=
for word do
  [ -z "$is_value" ] || { is_value=; continue; }
  case $word in
    -C | -c | --git-dir | --work-tree | --namespace) is_value=1 ;;
    -*) ;;
    push) NODE_OPTIONS= ${check.map(shellQuote).join(" ")} "$@" </dev/null || exit; break ;;
    *) break ;;
  esac
done
exec ${shellQuote(git)} "$@"
`;
}

/** Puts a `git` before the real one on `path`. `base` is the commit that the run started from. */
export function guardPushes(workspace: Workspace, base: string, path = ""): PushGuard | undefined {
  const git = directoriesOnPath({ PATH: path })
    .map((directory) => join(directory, "git"))
    .find(existsSync);
  if (!git) return undefined;
  const directory = join(workspace.privateRoot, "bin");
  const check = [process.execPath, fileURLToPath(new URL("push-check.mjs", import.meta.url))];
  const [wrapper, script] = [join(directory, "git"), wrapperScript(git, [...check, workspace.root, base])];
  if (readIfThere(wrapper)?.toString() !== script) {
    mkdirSync(directory, { recursive: true });
    replaceFile(wrapper, (temporary) => writeFileSync(temporary, script, { mode: 0o755 }));
  }
  return { path: directory + delimiter + path, files: [directory, ...check] };
}
