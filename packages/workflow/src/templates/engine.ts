import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { Environment, initSync } from "minijinja-js/dist/web/minijinja_js.js";

const FUEL = 1_000_000;
let isLoaded = false;

/** MiniJinja, strict and with a limit on work. Its WebAssembly is loaded only for a workflow that has a template. */
export function newEnvironment(): Environment {
  if (!isLoaded) {
    // The build puts a copy beside the bundle.
    const bundled = new URL("./minijinja_js_bg.wasm", import.meta.url);
    const path = existsSync(bundled)
      ? bundled
      : createRequire(import.meta.url).resolve("minijinja-js/dist/web/minijinja_js_bg.wasm");
    initSync({ module: readFileSync(path) });
    isLoaded = true;
  }
  return Object.assign(new Environment(), { undefinedBehavior: "strict", keepTrailingNewline: true, fuel: FUEL });
}
