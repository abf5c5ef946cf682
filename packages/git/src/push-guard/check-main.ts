// dist/push-check.mjs GIT FINGERPRINTS COMMITTED: exits 1 if the revisions on stdin add a secret to a file or message,
// or hold the user's uncommitted files.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import { text } from "node:stream/consumers";
import { excerpt } from "@fabro/protocol";
import { onLines } from "@fabro/system";
import { Repo } from "../repo.ts";
import { type Fingerprint, fingerprintOf, type GuardedHistory, historyIn } from "./install.ts";
import { privateFilesIn } from "./private-files.ts";

const [git = "", listPath = "", committed = ""] = process.argv.slice(2);
const secrets: Fingerprint[] = JSON.parse(readFileSync(listPath, "utf8"));

function hasSecret(line: string): boolean {
  return secrets.some(({ start, length, sha256 }) => {
    for (let at = line.indexOf(start); at !== -1 && at + length <= line.length; at = line.indexOf(start, at + 1))
      if (fingerprintOf(line.slice(at, at + length)).sha256 === sha256) return true;
    return false;
  });
}

// The lines of a message are indented, so that none looks like a part of the patch.
const format = "--format=commit %h%n%w(0,1,1)%B";
const diff = ["--patch", "--unified=0", "--text", "--no-prefix", "--no-color", "--no-textconv", "--no-ext-diff"];
const flags = [format, ...diff, "--root", "--no-show-signature", "--ignore-missing", "--stdin"];
const log = spawn(git, ["-c", "core.quotePath=false", "log", ...flags], { stdio: ["pipe", "pipe", "inherit"] });
const revisions = await text(process.stdin);
log.stdin.end(`^${committed}\n${revisions}`);

const places = new Set<string>();
let place = "";
onLines(log.stdout, (line) => {
  if (line.startsWith("commit ")) place = `the message of ${line}`;
  else if (line.startsWith("diff --git ")) place = "";
  else if (place === "" && line.startsWith("+++ ")) place = line.slice(4).trimEnd();
  else if (/^[+ ]/.test(line) && hasSecret(line)) places.add(place);
});
const [exitCode] = await once(log, "close");
if (places.size > 0) {
  console.error(`fabro: nothing was pushed, because there is a secret in: ${[...places].join(", ")}`);
  console.error("Take the secret out of every commit that has it, and push again. A later deletion is not enough.");
}

const history: GuardedHistory = JSON.parse(readFileSync(historyIn(dirname(listPath)), "utf8"));
const repo = new Repo(process.cwd(), process.env, { GIT_DIR: process.env.GIT_DIR, GIT_EXEC_PATH: dirname(git) });
const outgoing = [...revisions.split("\n").filter(Boolean), ...history.userCommits.map((commit) => `^${commit}`)];
// A submodule or another repository has neither commit.
const isOurs =
  process.env.FABRO_PUSH_UNCOMMITTED !== "1" &&
  committed !== history.base &&
  (await repo.resolve(`${history.base}^{tree}`));
const privateFiles = isOurs ? await privateFilesIn(repo, outgoing, { committed, base: history.base }) : [];
if (privateFiles.length > 0) {
  const { base } = history;
  const canRebase = (await repo.isAncestor(base, "HEAD")) && (await repo.resolve(`${base}^`));
  console.error(
    `fabro: nothing was pushed, because it holds files that the user had not committed: ${excerpt(privateFiles.join(", "), 200)}`,
  );
  console.error(
    `To push only the run's own work, first ${canRebase ? `run: git rebase --onto ${base}^ ${base}` : "take those files out of every commit."}`,
  );
  console.error("If the user wants those files published too, push with FABRO_PUSH_UNCOMMITTED=1 set.");
}
process.exitCode = places.size + privateFiles.length > 0 ? 1 : (exitCode ?? 1);
