import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { FabroError } from "@fabro/protocol";
import { Engine, fetchImage } from "@fabro/sandbox";
import { createHome, locateHome } from "@fabro/system";
import type { LoadedWorkflow } from "@fabro/workflow";
import { namedServer } from "../connection/connect.ts";
import { type Progress, withDevcontainer } from "./devcontainer.ts";

/** Pulls or builds the container's image, so that a missing one is named before the run starts. */
export async function withImage(loaded: LoadedWorkflow, progress: Progress): Promise<LoadedWorkflow> {
  const { settings, env, usesDevcontainer } = loaded;
  const { container } = settings.sandbox ?? {};
  if (!container || settings.dry_run) return loaded;
  if (settings.launcher || namedServer()) {
    if (!usesDevcontainer) return loaded;
    throw new FabroError(
      "unsupported",
      "A devcontainer is built on this machine, so it does not work with --on or --server.",
    );
  }
  const home = locateHome(process.env);
  createHome(home);
  mkdirSync(home.engines, { recursive: true });
  writeFileSync(join(home.engines, container.engine), "");
  if (usesDevcontainer) return withDevcontainer(loaded, container, progress);
  await fetchImage(new Engine(container.engine, env), container, progress);
  return loaded;
}
