// Reads the instructions and skills that a stage's agent starts with.
import { relative } from "node:path";
import { type Environment, isEnvFile, type RunSettings } from "@fabro/protocol";
import { LOCAL, type Sandbox } from "@fabro/sandbox";
import { homesIn, type InstructionPlace, instructionPaths, realPathOf, rootAbove, skillLibraries } from "@fabro/system";
import type { Conversation } from "../conversation/conversation.ts";
import { inCheckout, isReadDenied, type RulePlace } from "../denials/paths.ts";
import { readText } from "../files/read-text.ts";
import { readInstructions } from "./instructions.ts";
import { findSkills } from "./skills.ts";

const MAX_FILE_BYTES = 1024 * 1024;

export interface ProjectSite extends RulePlace {
  sandbox: Sandbox;
  env: Environment;
  vendor: string | undefined;
  settings: Pick<RunSettings, "trusted_imports" | "untrusted_imports">;
}

function placeOf(site: ProjectSite): InstructionPlace {
  const { cwd, checkout, sandbox, env, vendor = "", settings } = site;
  const { trusted_imports = [], untrusted_imports = [] } = settings;
  const root = rootAbove(cwd);
  return {
    ...homesIn(env),
    cwd,
    root,
    checkout: checkout?.root ?? root,
    vendor,
    read: (path) => readText(path, MAX_FILE_BYTES, sandbox),
    readOutside: (path) => readText(path, MAX_FILE_BYTES, LOCAL),
    skipsImport: (path, askedBy) =>
      isReadDenied(path, site) || (askedBy !== undefined && untrusted_imports.includes(inCheckout(path, site))),
    mayImport: (_file, path) => trusted_imports.includes(path),
  };
}

/**
 * For instructions that are read later. The start of the run named the imports that lack trust, but it does not look
 * in submodules or ignored directories, and a file may be newer.
 */
export function laterPlaceOf(site: ProjectSite, warn: (message: string) => void): InstructionPlace {
  const place = placeOf(site);
  const named = new Set(site.settings.untrusted_imports);
  const leaveOut = (file: string, path: string, what: string): void => {
    const advice = "To have it in later runs, import it in the root's CLAUDE.local.md, and run: fabro trust";
    if (!named.has(path)) warn(`${relative(place.cwd, file)} brings in ${what}, which is left out. ${advice}`);
    named.add(path);
  };
  return {
    ...place,
    mayImport(file, path) {
      const isTrusted = place.mayImport(file, path);
      if (!isTrusted) leaveOut(file, path, `${path} from outside the repository`);
      return isTrusted;
    },
    skipsImport(path, askedBy) {
      if (place.skipsImport?.(path, askedBy)) return true;
      // Of the ignored files that a workspace gets by default, these hold keys.
      const real = inCheckout(realPathOf(path), site);
      const isKey = askedBy !== undefined && isEnvFile(real) && !place.mayImport(askedBy, real);
      if (isKey) leaveOut(askedBy, real, relative(place.cwd, path));
      return isKey;
    },
  };
}

/** The paths that starting a session in `cwd` may read, with any model. They need not exist. */
export function projectPaths(cwd: string, env: Environment): string[] {
  const place = { ...homesIn(env), cwd, root: rootAbove(cwd) };
  return [...instructionPaths(place), ...skillLibraries(place)];
}

/** An external agent reads the instruction files itself. */
export function readProject(
  site: ProjectSite,
  wanted: { memory: boolean; skills: boolean; isExternal: boolean },
): NonNullable<Conversation["project"]> {
  const place = placeOf(site);
  const skills = wanted.skills ? findSkills(place, wanted.isExternal) : [];
  return {
    memory: wanted.memory && !wanted.isExternal ? readInstructions(place) : undefined,
    skills: skills.length > 0 ? skills : undefined,
  };
}
