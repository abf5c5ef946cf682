// dist/push-check.mjs GIT FINGERPRINTS COMMITTED: exits 1 if the revisions on stdin add a secret to a file or message,
// or include the commit that holds the user's uncommitted files.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { excerpt } from "@fabro/protocol";
import { onLines } from "@fabro/system";
import { UNCOMMITTED_BASE } from "../checkout.ts";
import { type Fingerprint, fingerprintOf } from "./install.ts";

const [git = "", listPath = "", committed = ""] = process.argv.slice(2);
const secrets: Fingerprint[] = JSON.parse(readFileSync(listPath, "utf8"));

function hasSecret(line: string): boolean {
  return secrets.some(({ start, length, sha256 }) => {
    for (let at = line.indexOf(start); at !== -1 && at + length <= line.length; at = line.indexOf(start, at + 1))
      if (fingerprintOf(line.slice(at, at + length)).sha256 === sha256) return true;
    return false;
  });
}

/** A workflow that is being tried out is not committed yet, and is meant for the repository. */
function privateFilesIn(commit: string): string[] {
  const flags = ["-r", "-z", "--root", "--no-commit-id", "--name-only"];
  const paths = execFileSync(git, ["diff-tree", ...flags, commit], { encoding: "utf8", maxBuffer: 2 ** 30 }).split(
    "\0",
  );
  return paths.filter((path) => path !== "" && !/(?:^|\/)\.fabro\/|\.fabro$/.test(path));
}

// The lines of a message are indented, so that none looks like a part of the patch.
const format = "--format=commit %h%n%w(0,1,1)%B";
const diff = ["--patch", "--unified=0", "--text", "--no-prefix", "--no-color", "--no-textconv", "--no-ext-diff"];
const flags = [format, ...diff, "--root", "--no-show-signature", "--ignore-missing", "--stdin"];
const log = spawn(git, ["-c", "core.quotePath=false", "log", ...flags], { stdio: ["pipe", "pipe", "inherit"] });
log.stdin.end(`^${committed}\n${await text(process.stdin)}`);

const MESSAGE = "the message of commit ";
const BASE_SUBJECT = new RegExp(`^ fabro(?:\\(\\w+\\))?: ${UNCOMMITTED_BASE}$`);
const places = new Set<string>();
let place = "";
let base: string | undefined;
onLines(log.stdout, (line) => {
  if (line.startsWith("commit ")) place = MESSAGE + line.slice("commit ".length);
  else if (place.startsWith(MESSAGE) && BASE_SUBJECT.test(line)) base = place.slice(MESSAGE.length);
  else if (line.startsWith("diff --git ")) place = "";
  else if (place === "" && line.startsWith("+++ ")) place = line.slice(4).trimEnd();
  else if (/^[+ ]/.test(line) && hasSecret(line)) places.add(place);
});
const [exitCode] = await once(log, "close");
if (places.size > 0) {
  console.error(`fabro: nothing was pushed, because there is a secret in: ${[...places].join(", ")}`);
  console.error("Take the secret out of every commit that has it, and push again. A later deletion is not enough.");
}
const privateFiles = base && process.env.FABRO_PUSH_UNCOMMITTED !== "1" ? privateFilesIn(base) : [];
const leaksBase = privateFiles.length > 0;
if (leaksBase) {
  const list = excerpt(privateFiles.join(", "), 200);
  console.error(
    `fabro: nothing was pushed, because commit ${base} holds files that the user had not committed: ${list}`,
  );
  console.error(`To push only the run's own work, first run: git rebase --onto ${base}^ ${base}`);
  console.error("If the user wants those files published too, push with FABRO_PUSH_UNCOMMITTED=1 set.");
}
process.exitCode = places.size > 0 || leaksBase ? 1 : (exitCode ?? 1);
