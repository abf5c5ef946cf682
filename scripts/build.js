// Makes dist/: the program and its exports, their declarations, and the web app.
import { execFile, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { basename, dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import * as esbuild from "esbuild";
import { QUICK_SCRIPTS } from "../bin/quick.js";

const COMMON = { bundle: true, format: "esm", minifySyntax: true, minifyWhitespace: true, logLevel: "warning" };

/** zod's messages in fifty languages are a third of a megabyte that every process would read. */
const ENGLISH_ONLY = {
  name: "English only",
  setup: ({ onLoad }) =>
    onLoad({ filter: /zod\/v4\/locales\/index\.js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    })),
};

/** string-width takes 40 ms to load, and most lines are measured without it. */
const WIDTHS_ON_DEMAND = {
  name: "widths on demand",
  setup({ onResolve, onLoad }) {
    onResolve({ filter: /^string-width$/, namespace: "file" }, ({ path }) => ({ path, namespace: "later" }));
    onLoad({ filter: /^/, namespace: "later" }, () => ({
      contents: 'export default (text) => require("string-width").default(text);',
      resolveDir: fileURLToPath(new URL("../packages/cli", import.meta.url)),
    }));
  },
};

async function buildProgram(root, outdir) {
  const forNode = {
    ...COMMON,
    absWorkingDir: root,
    platform: "node",
    target: "node20",
    plugins: [ENGLISH_ONLY],
    // It finds its binary relative to its own files.
    external: ["@vscode/ripgrep"],
    banner: {
      js: 'import{createRequire as createRequireOfBundle}from"node:module";const require=createRequireOfBundle(import.meta.url);',
    },
  };
  const entryPoints = { main: "packages/cli/src/main.ts" };
  await Promise.all([
    esbuild.build({ ...forNode, entryPoints, outdir, splitting: true }),
    // Each is one file, since its process may outlive an upgrade.
    esbuild.build({
      ...forNode,
      entryPoints: { library: "packages/cli/src/library.ts", worker: "packages/worker/src/standalone.ts" },
      outdir,
    }),
    ...QUICK_SCRIPTS.map((script) => buildQuickScript({ ...forNode, entryPoints: [entryPoints.main] }, outdir, script)),
    // Each runs in a process or a thread of its own, as one file. The first two are all of fabro that a sandbox is shown.
    esbuild.build({
      ...forNode,
      entryPoints: {
        "file-tool": "packages/agent/src/sandbox/file-tool-main.ts",
        "push-check": "packages/git/src/push-guard/check-main.ts",
        "html-thread": "packages/agent/src/tools/html-thread.ts",
        "graph-thread": "packages/cli/src/graph-thread.ts",
        "job-thread": "packages/supervisor/src/jobs/job-thread.ts",
      },
      outdir,
      outExtension: { ".js": ".mjs" },
    }),
  ]);
  copyFileSync(
    fileURLToPath(import.meta.resolve("minijinja-js/dist/web/minijinja_js_bg.wasm")),
    join(outdir, "minijinja_js_bg.wasm"),
  );
  for (const script of QUICK_SCRIPTS) saveBytecode(root, outdir, script);
}

async function buildQuickScript(options, outdir, { name, commands, modules }) {
  const leaveOutOtherCommands = ({ onResolve }) =>
    onResolve({ filter: /^\.\/commands\// }, ({ path }) =>
      modules.includes(basename(path, ".ts")) ? undefined : { external: true },
    );
  const outfile = join(outdir, `${name}.cjs`);
  await esbuild.build({
    ...options,
    outfile,
    format: "cjs",
    external: ["@fabro/worker/*", ...(commands.includes("supervisor") ? [] : ["@fabro/supervisor/*"])],
    plugins: [...options.plugins, WIDTHS_ON_DEMAND, { name: "one job", setup: leaveOutOtherCommands }],
    supported: { "dynamic-import": false },
    define: { "import.meta.url": "urlOfBundle" },
    banner: { js: '(function(require,urlOfBundle){"use strict";' },
    footer: { js: "})" },
  });
  // esbuild leaves regular expressions as typed. All in ASCII, the file is read as Latin-1, which saves 6 ms of decoding.
  const escaped = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  writeFileSync(outfile, readFileSync(outfile, "utf8").replace(/[\u0080-\uffff]/g, escaped));
}

/** The rehearsal ends at a socket that cannot exist, so its exit code says nothing. */
function saveBytecode(root, directory, { name, rehearsal }) {
  const script = `require("./bin/quick.js").startQuickly("${name}", ${JSON.stringify({ directory, savesBytecode: true })})`;
  const home = mkdtempSync(join(tmpdir(), "fabro-"));
  mkdirSync(join(home, "fabro.sock"));
  spawnSync(process.execPath, ["-e", script, "fabro", ...rehearsal], {
    cwd: root,
    env: { HOME: home, FABRO_HOME: home },
    stdio: "ignore",
    timeout: 60_000,
  });
  rmSync(home, { recursive: true });
}

function buildClient(root, outdir) {
  const entryPoints = { client: "packages/client/src/index.ts" };
  // With the browser's ulid, which needs only what Node has too.
  return esbuild.build({ ...COMMON, absWorkingDir: root, entryPoints, outdir, platform: "browser" });
}

async function buildApp(root, outdir) {
  const { metafile } = await esbuild.build({
    ...COMMON,
    absWorkingDir: root,
    entryPoints: {
      app: "packages/web/src/main.tsx",
      style: "packages/web/src/styles/index.css",
      icon: "packages/web/src/icon.svg",
    },
    entryNames: "[name]-[hash]",
    loader: { ".svg": "copy" },
    outdir,
    splitting: true,
    minify: true,
    metafile: true,
    define: { "process.env.NODE_ENV": '"production"' },
  });
  const built = Object.keys(metafile.outputs).map((path) => basename(path));
  const page = readFileSync(join(root, "packages/web/src/index.html"), "utf8");
  const hashed = (_, name) => `/assets/${built.find((file) => file.startsWith(`${name}-`))}`;
  writeFileSync(join(outdir, "index.html"), page.replace(/\/assets\/(\w+)\.\w+/g, hashed));
}

/** Copies the declarations that the exports reach. Workspace packages are not published, so their names become paths. */
async function buildDeclarations(root, outdir) {
  const emitted = `${outdir}-all`;
  const tsc = join(root, "node_modules", "typescript", "bin", "tsc");
  await promisify(execFile)(process.execPath, [tsc, "-p", "scripts/tsconfig.declarations.json", "--outDir", emitted], {
    cwd: root,
  });
  const reached = new Set(["cli/src/library"]);
  for (const file of reached) {
    const text = readFileSync(join(emitted, "packages", `${file}.d.ts`), "utf8").replace(
      /(?<=from |import\()"(?:@fabro\/(\w+)\/([^"]+)|(\.[^"]+)\.ts)"/g,
      (_, name, inside, beside) => {
        const target = name ? join(name, "src", inside) : join(dirname(file), beside);
        reached.add(target);
        return `"./${relative(dirname(file), target)}.js"`;
      },
    );
    mkdirSync(dirname(join(outdir, file)), { recursive: true });
    writeFileSync(join(outdir, `${file}.d.ts`), text);
  }
  rmSync(emitted, { recursive: true });
}

/** Tells one build from another, also of the same version. Bytecode differs from run to run, and is left out. */
function digestOf(directory) {
  const hash = createHash("sha256");
  for (const name of readdirSync(directory, { recursive: true }).sort())
    if (/\.(?:m?js|css|html|wasm)$/.test(name)) hash.update(name).update(readFileSync(join(directory, name)));
  return hash.digest("hex");
}

export async function build(root) {
  const staging = join(root, "node_modules", ".cache", `fabro-${process.pid}`);
  await Promise.all([
    buildProgram(root, staging),
    buildClient(root, staging),
    buildApp(root, join(staging, "web")),
    buildDeclarations(root, join(staging, "types")),
  ]);
  writeFileSync(join(staging, "build-id"), digestOf(staging));
  // Two renames, so that dist/ is never half there.
  if (existsSync(join(root, "dist"))) renameSync(join(root, "dist"), `${staging}-old`);
  renameSync(staging, join(root, "dist"));
  rmSync(`${staging}-old`, { recursive: true, force: true });
}
