// Runs the given test files, or all of them. Node 20's --test expands no globs, so they are found here.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";

function testFilesUnder(directory: string): string[] {
  return readdirSync(directory, { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".test.ts"))
    .map((path) => join(directory, path));
}

const given = process.argv.slice(2);
const directories = ["test", ...readdirSync("packages").map((name) => join("packages", name, "src"))];
const named = given.filter((argument) => !argument.startsWith("-"));
const files = named.length > 0 ? named : directories.flatMap(testFilesUnder);

const scratch = mkdtempSync(join(tmpdir(), "fabro-report-"));
const report = join(scratch, "report.tap");
const flags = [
  "--test",
  `--test-concurrency=${Math.min(4, availableParallelism() + 1)}`,
  ...["--test-reporter=spec", "--test-reporter-destination=stdout"],
  ...["--test-reporter=tap", `--test-reporter-destination=${report}`],
  ...given.filter((argument) => argument.startsWith("-")),
];
const [exitCode] = await once(
  spawn(process.execPath, ["--import", "tsx", ...flags, ...files], { stdio: "inherit" }),
  "exit",
);
const skipped = readFileSync(report, "utf8").match(/^\s*ok .* # SKIP.*$/gm) ?? [];
rmSync(scratch, { recursive: true });

// Where every program is installed, a skip can only be a mistake.
const skipsFail = process.env.FABRO_TEST_NO_SKIPS === "1" && skipped.length > 0;
if (skipsFail) console.error(`These tests were skipped:\n${skipped.join("\n")}`);
process.exitCode = skipsFail ? 1 : (exitCode ?? 1);
