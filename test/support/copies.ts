import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { removeTree } from "@fabro/system";
import { changedCopies } from "../../packages/git/src/copies/changes.ts";
import { Copier } from "../../packages/git/src/copies/copier.ts";
import { planCopies } from "../../packages/git/src/copies/plan.ts";
import { relocateEnvironment } from "../../packages/git/src/copies/variables.ts";

export const NEEDS_PYTHON = {
  skip:
    spawnSync("/usr/bin/python3", ["-B", "-c", "import ensurepip, setuptools, wheel, pip"]).status !== 0 &&
    "needs python3-venv, python3-pip, python3-setuptools and python3-wheel",
};

/** A value of `{ link }` makes a symbolic link. Files that start with `#!` are executable. */
export function writeFiles(directory, files) {
  for (const [path, content] of Object.entries(files)) {
    const file = join(directory, path);
    mkdirSync(dirname(file), { recursive: true });
    if (typeof content === "object") symlinkSync(content.link, file);
    else writeFileSync(file, content, { mode: content.startsWith("#!") ? 0o755 : 0o644 });
  }
}

/** A checkout and a workspace for it, in a scratch directory that goes with the test. */
export class CopyFixture {
  constructor(t, files, { checkout = "project", workspace = "runs/1/work" } = {}) {
    this.root = realpathSync(mkdtempSync(join(tmpdir(), "fabro-copies-")));
    t.after(() => removeTree(this.root));
    this.checkout = join(this.root, checkout);
    this.place = this.placeAt(workspace, this.checkout);
    this.target = this.place.target;
    this.env = {
      HOME: join(this.root, "home"),
      // The system's Python comes first, since it is the one with Debian's setuptools.
      PATH: `/usr/bin:/bin:${process.env.PATH}`,
      GIT_CONFIG_NOSYSTEM: "1",
      PIP_NO_INDEX: "1",
      PIP_DISABLE_PIP_VERSION_CHECK: "1",
      UV_OFFLINE: "1",
      npm_config_offline: "true",
      npm_config_update_notifier: "false",
    };
    mkdirSync(this.env.HOME, { recursive: true });
    writeFiles(this.checkout, files);
    this.inCheckout("git init -q && git add -A");
  }

  placeAt(workspace, source) {
    const target = join(this.root, workspace);
    return { checkout: this.checkout, source, target, records: `${target}.records`, outside: `${target}.outside` };
  }

  shell(cwd, command, env = this.env) {
    return execFileSync("bash", ["--norc", "-ec", command], { cwd, env, encoding: "utf8", stdio: "pipe" }).trim();
  }

  inCheckout(command) {
    return this.shell(this.checkout, command);
  }

  inWorkspace(command, place = this.place) {
    return this.shell(place.target, command, relocateEnvironment(place, this.env));
  }

  read(path) {
    return readFileSync(join(this.target, path), "utf8");
  }

  ignoredIn(directory) {
    return this.shell(directory, "git status --porcelain -z --ignored=matching --untracked-files=normal")
      .split("\0")
      .filter((entry) => entry.startsWith("!! "))
      .map((entry) => entry.slice(3).replace(/\/$/, ""));
  }

  /** Gives the workspace the tracked files alone. */
  checkOut(place = this.place) {
    mkdirSync(place.target, { recursive: true });
    this.shell(place.source, 'git checkout-index -a --prefix="$TO/"', { ...this.env, TO: place.target });
    this.shell(place.target, "git init -q && git add -A");
  }

  plan({ place = this.place, ...options } = {}) {
    const ignored = this.ignoredIn(place.source);
    this.checkOut(place);
    return planCopies(place, { ignored, patterns: undefined, env: this.env, ...options });
  }

  start({ place = this.place, env = this.env, signal = new AbortController().signal } = {}) {
    return new Copier(place, { env, signal }).start();
  }

  async copy(options) {
    const plan = this.plan(options);
    await this.start(options).ready();
    return plan;
  }

  /** Maps each changed path to whether it is work. */
  async changes() {
    const changes = await changedCopies(this.place, this.ignoredIn(this.target));
    return Object.fromEntries(changes.map(({ path, isWork }) => [path, isWork]));
  }

  /** The names, link destinations and contents below a directory. */
  snapshot(directory = this.checkout) {
    const find = "find . -name .git -prune -o";
    return this.shell(directory, `${find} -type f -exec cksum {} + -o -type l -print -exec readlink {} ';' | sort`);
  }
}
