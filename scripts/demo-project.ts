// The bundled example, on the scripted model, in a scratch copy and a scratch home.
import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { StepSummary } from "@fabro/protocol";

export const ROOT = fileURLToPath(new URL("..", import.meta.url));
export const BIN = join(ROOT, "bin", "fabro.js");
export const RUN_ARGUMENTS = ["run", "fix-tests.fabro", "--model", "scripted"];
/** The model's script acts on this one. */
export const CORRECTION = "the test is right, fix the code";

export interface DemoProject {
  cwd: string;
  env: NodeJS.ProcessEnv;
  /** Runs a command, and gives its stdout. */
  fabro(...args: string[]): string;
  /** Undoes from the first step that changed a file. */
  undoWrongTurn(): void;
  remove(): void;
}

export function demoProject(): DemoProject {
  // Not os.tmpdir(): on macOS that is too long to hold a socket.
  const scratch = mkdtempSync("/tmp/fabro-demo-");
  const cwd = join(scratch, "project");
  cpSync(join(ROOT, "fixtures", "demo", "project"), cwd, { recursive: true });
  cpSync(join(ROOT, "fixtures", "workflows", "fix-tests.fabro"), join(cwd, "fix-tests.fabro"));
  const { PATH, TERM, NO_COLOR, CI } = process.env;
  const env = {
    PATH,
    TERM,
    NO_COLOR,
    CI,
    HOME: scratch,
    FABRO_HOME: join(scratch, "home"),
    FABRO_MODEL_SCRIPT: join(ROOT, "fixtures", "demo", "wrong-turn.json"),
    FABRO_DESKTOP_NOTIFICATIONS: "0",
  };
  const fabro = (...args: string[]): string =>
    spawnSync(process.execPath, [BIN, ...args], { cwd, env, encoding: "utf8" }).stdout;
  const identity = ["-c", "user.name=Demo", "-c", "user.email=demo@example.invalid"];
  for (const args of [["init"], ["add", "."], [...identity, "commit", "-m", "Add the basket"]])
    spawnSync("git", args, { cwd, env });
  const undoWrongTurn = (): void => {
    const steps: StepSummary[] = JSON.parse(fabro("steps", "last", "--json"));
    const first = steps.find(({ files, undone }) => files.length > 0 && !undone);
    if (first) fabro("undo", "last", "--from", `${first.step}`, CORRECTION);
  };
  const remove = (): void => {
    fabro("server", "stop");
    rmSync(scratch, { recursive: true, force: true });
  };
  return { cwd, env, fabro, undoWrongTurn, remove };
}
