// Makes dist/: the program and its exports, their declarations, the web app, and the license notices.
import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { gzipSync } from "node:zlib";
import * as esbuild from "esbuild";
import { noticesFor } from "./notices.js";

const COMMON = {
  bundle: true,
  format: "esm",
  minifySyntax: true,
  minifyWhitespace: true,
  metafile: true,
  logLevel: "warning",
};

/** zod's messages in fifty languages are a third of a megabyte that every process would read. */
const ENGLISH_ONLY = {
  name: "English only",
  setup: ({ onLoad }) =>
    onLoad({ filter: /zod\/v4\/locales\/index\.js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    })),
};

async function buildProgram(root, outdir) {
  const forNode = {
    ...COMMON,
    absWorkingDir: root,
    platform: "node",
    target: "node20",
    plugins: [ENGLISH_ONLY],
    // Its default build hides its imports from a bundler.
    alias: { "jsonc-parser": "jsonc-parser/lib/esm/main.js" },
    // Each finds its binary relative to its own files.
    external: ["@vscode/ripgrep", "sharp"],
    banner: {
      js: 'import{createRequire as createRequireOfBundle}from"node:module";const require=createRequireOfBundle(import.meta.url);',
    },
  };
  const entryPoints = { main: "packages/cli/src/main.ts" };
  const builds = await Promise.all([
    esbuild.build({
      ...forNode,
      // The thread shares the providers' clients with the worker.
      entryPoints: { ...entryPoints, "describe-thread": "packages/supervisor/src/jobs/describe-thread.ts" },
      outdir,
      splitting: true,
    }),
    // Each is one file, since its process may outlive an upgrade.
    esbuild.build({
      ...forNode,
      entryPoints: { library: "packages/cli/src/library.ts", worker: "packages/worker/src/standalone.ts" },
      outdir,
    }),
    esbuild.build({
      ...forNode,
      entryPoints: [entryPoints.main],
      outfile: join(outdir, "cli.cjs"),
      format: "cjs",
      external: ["@fabro/worker", "@fabro/supervisor", "@fabro/integrations"],
      // bin/cached.js calls this function. A script has no `import`, so these two stand in for it.
      supported: { "dynamic-import": false },
      define: { "import.meta.url": "urlOfBundle" },
      banner: { js: '(function(require,urlOfBundle){"use strict";' },
      footer: { js: "})" },
    }),
    // Each runs in a process or a thread of its own, as one file. The first two are all of fabro that a sandbox is shown.
    esbuild.build({
      ...forNode,
      entryPoints: {
        "file-tool": "packages/agent/src/tools/file-tool-main.ts",
        "push-check": "packages/git/src/push-guard/check-main.ts",
        "shrink-image": "packages/system/src/shrink-image-main.ts",
        "cloud-credentials": "packages/models/src/clouds/credentials-main.ts",
        "html-thread": "packages/agent/src/tools/html-thread.ts",
        "graph-thread": "packages/cli/src/graph/graph-thread.ts",
        "body-thread": "packages/supervisor/src/jobs/body-thread.ts",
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
  packWorker(outdir);
  await saveBytecode(root, outdir);
  return builds;
}

/** The worker as it is sent to a machine that has no fabro. It has no native code, so it runs on any. */
function packWorker(outdir) {
  const scripts = ["file-tool", "push-check", "cloud-credentials", "html-thread"].map((name) => `${name}.mjs`);
  const files = ["worker.js", "minijinja_js_bg.wasm", ...scripts].map((name) => [
    name,
    readFileSync(join(outdir, name)),
  ]);
  files.push(["package.json", Buffer.from('{"type":"module"}')]);
  const text = JSON.stringify(files.map(([name, bytes]) => [name, bytes.toString("latin1")]));
  writeFileSync(join(outdir, "worker.json.gz"), gzipSync(text));
}

/** V8 saves only the code that has run, so this submits a workflow, to a socket that cannot exist. */
async function saveBytecode(root, outdir) {
  const script = `require("./bin/cached.js").runCached(${JSON.stringify(outdir)}, { savesBytecode: true })`;
  const args = ["run", "fixtures/workflows/fix-tests.fabro", "--dry-run", "-d", "--server", "/dev/null/no.sock"];
  const options = { cwd: root, env: { HOME: outdir }, timeout: 60_000 };
  await promisify(execFile)(process.execPath, ["-e", script, "fabro", ...args], options).catch(() => {});
}

function buildClient(root, outdir) {
  const entryPoints = { client: "packages/client/src/index.ts" };
  // With the browser's ulid, which needs only what Node has too.
  return esbuild.build({ ...COMMON, absWorkingDir: root, entryPoints, outdir, platform: "browser" });
}

/**
 * The diff view can load 300 grammars, 60 themes and two WebAssembly engines on demand, and every supervisor would copy
 * them. Those that the app never asks for are left as imports that nothing reaches.
 */
function onlyUsedHighlighting(root) {
  const read = (name) => readFileSync(join(root, "packages/web/src/review", name), "utf8");
  const { languages, themes } = JSON.parse(read("highlighting.json"));
  const filter = /^@shikijs\/(?:langs|themes)\/|^shiki\/(?:wasm|engine\/oniguruma)$|^@pierre\/(?:highlights|theme\/)/;
  const used = new Set([
    ...Object.values(languages).map((name) => `@shikijs/langs/${name}`),
    ...Object.values(themes).map((name) => `@shikijs/themes/${name}`),
  ]);
  return {
    name: "Only used highlighting",
    setup: ({ onResolve }) =>
      onResolve({ filter }, ({ path }) => (used.has(path) ? undefined : { path, external: true })),
  };
}

async function buildApp(root, outdir) {
  const app = await esbuild.build({
    ...COMMON,
    absWorkingDir: root,
    entryPoints: {
      app: "packages/web/src/main.tsx",
      style: "packages/web/src/styles/index.css",
      icon: "packages/web/src/icon.svg",
      notifier: "packages/web/src/notifier.ts",
    },
    plugins: [onlyUsedHighlighting(root)],
    entryNames: "[name]-[hash]",
    loader: { ".svg": "copy" },
    outdir,
    splitting: true,
    minify: true,
    define: { "process.env.NODE_ENV": '"production"' },
  });
  const built = Object.keys(app.metafile.outputs).map((path) => basename(path));
  const page = readFileSync(join(root, "packages/web/src/index.html"), "utf8");
  const hashed = (_, name) => `/assets/${built.find((file) => file.startsWith(`${name}-`))}`;
  writeFileSync(join(outdir, "index.html"), page.replace(/\/assets\/(\w+)\.\w+/g, hashed));
  return app;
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
      /(?<=from |import\()"(@fabro\/[^"]+|\.[^"]+\.ts)"/g,
      (_, specifier) => {
        const source = specifier.startsWith(".")
          ? join(dirname(file), specifier)
          : relative(join(root, "packages"), fileURLToPath(import.meta.resolve(specifier)));
        const target = source.replace(/\.ts$/, "");
        reached.add(target);
        return `"./${relative(dirname(file), target)}.js"`;
      },
    );
    mkdirSync(dirname(join(outdir, file)), { recursive: true });
    writeFileSync(join(outdir, `${file}.d.ts`), text);
  }
  rmSync(emitted, { recursive: true });
}

/** Tells one build from another, also of the same version. */
function digestOf(directory) {
  const hash = createHash("sha256");
  for (const name of readdirSync(directory, { recursive: true }).sort())
    if (/\.(?:[cm]?js|css|html|wasm)$/.test(name)) hash.update(name).update(readFileSync(join(directory, name)));
  return hash.digest("hex");
}

export async function build(root) {
  const staging = join(root, "node_modules", ".cache", `fabro-${process.pid}`);
  const [program, client, app] = await Promise.all([
    buildProgram(root, staging),
    buildClient(root, staging),
    buildApp(root, join(staging, "web")),
    buildDeclarations(root, join(staging, "types")),
  ]);
  const bundled = [...program, client, app].flatMap(({ metafile }) => Object.values(metafile.outputs));
  const inputs = bundled.flatMap(({ inputs }) => Object.keys(inputs));
  writeFileSync(join(staging, "THIRD-PARTY-NOTICES.txt"), noticesFor(root, inputs));
  writeFileSync(join(staging, "build-id"), digestOf(staging));
  // Two renames, so that dist/ is never half there.
  if (existsSync(join(root, "dist"))) renameSync(join(root, "dist"), `${staging}-old`);
  renameSync(staging, join(root, "dist"));
  rmSync(`${staging}-old`, { recursive: true, force: true });
}
