// Installs what is missing and builds the bundle. Plain JavaScript, because it runs before anything is installed.
import { spawnSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const modifiedAt = (...path) => statSync(join(root, ...path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function fail(message) {
  console.error(`error: ${message}`);
  process.exit(1);
}

/** Without --install-links, npm links a global install from git to a temporary clone, and then deletes the clone. */
function refuseDanglingInstall() {
  const { npm_config_global, npm_config_install_links } = process.env;
  if (npm_config_global === "true" && npm_config_install_links !== "true" && /_cacache.tmp.git-clone/.test(root)) {
    fail("npm would leave a broken link. Install from git with: npm install -g --install-links <git URL>");
  }
}

function install() {
  const npm = process.env.npm_execpath ? [process.execPath, process.env.npm_execpath] : ["npm"];
  const flags = [
    "--global=false",
    "--prefix",
    root,
    "--include=dev",
    "--ignore-scripts",
    "--no-audit",
    "--no-fund",
    "--dry-run=false",
  ];
  const { status } = spawnSync(npm[0], [...npm.slice(1), "ci", ...flags], { cwd: root, stdio: ["ignore", 2, 2] });
  if (status !== 0) fail("npm could not install the dependencies.");
}

function isStale() {
  const sources = readdirSync(join(root, "packages")).flatMap((name) =>
    readdirSync(join(root, "packages", name, "src"), { recursive: true }).map((file) =>
      join("packages", name, "src", file),
    ),
  );
  const builtAt = modifiedAt("dist", "main.js");
  return [...sources, "package.json", "package-lock.json", "scripts/build.js"].some(
    (path) => modifiedAt(path) >= builtAt,
  );
}

refuseDanglingInstall();
const onlyIfStale = process.argv.includes("--if-stale");
const isOutdated = onlyIfStale && modifiedAt("package-lock.json") > modifiedAt("node_modules", ".package-lock.json");
if (isOutdated || modifiedAt("node_modules", "esbuild") === 0) install();
if (!onlyIfStale || isStale()) await (await import("./build.js")).build(root);
