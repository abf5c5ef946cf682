// dist/push-check.mjs GIT FINGERPRINTS COMMITTED: exits 1 if the revisions on stdin add a secret to a file or message.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { text } from "node:stream/consumers";
import { onLines } from "@fabro/system";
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

// The lines of a message are indented, so that none looks like a part of the patch.
const format = "--format=commit %h%n%w(0,1,1)%B";
const diff = ["--patch", "--unified=0", "--text", "--no-prefix", "--no-color", "--no-textconv", "--no-ext-diff"];
const flags = [format, ...diff, "--root", "--no-show-signature", "--ignore-missing", "--stdin"];
const log = spawn(git, ["-c", "core.quotePath=false", "log", ...flags], { stdio: ["pipe", "pipe", "inherit"] });
log.stdin.end(`^${committed}\n${await text(process.stdin)}`);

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
process.exitCode = places.size > 0 ? 1 : (exitCode ?? 1);
