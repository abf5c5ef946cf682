// Runs the tests in the given files and folders. Node 20's --test expands no globs, so the files are found here.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { availableParallelism, tmpdir } from "node:os";
import { join } from "node:path";

/** What runs when no path is given: the unit tests, and the end-to-end tests of fabro's core. */
const DEFAULT_PATHS = ["test/steering", "test/workflows", "test/project", "packages"];

function testFilesAt(path: string): string[] {
  if (statSync(path).isFile()) return [path];
  return readdirSync(path, { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".test.ts") && !file.includes("node_modules"))
    .map((file) => join(path, file));
}

const given = process.argv.slice(2);
const paths = given.filter((argument) => !argument.startsWith("-"));
const files = (paths.length > 0 ? paths : DEFAULT_PATHS).flatMap(testFilesAt);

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
