// Finds workflows by name. A separate entry point, so that shell completion does not load the graph parser.
import { existsSync, readdirSync, statSync } from "node:fs";
import { extname, join, relative, resolve } from "node:path";
import { FabroError, nearest } from "@fabro/protocol";
import { directoriesDownTo } from "@fabro/system";
import { Diagnostics } from "./diagnostics.ts";
import { readLayer } from "./settings/layer.ts";
import { readSource } from "./source.ts";

const isFile = (path: string): boolean => existsSync(path) && statSync(path).isFile();

/** The path as messages show it: relative to the current directory, unless that climbs two levels or more. */
export function shown(path: string): string {
  const fromHere = relative(process.cwd(), path);
  return fromHere.startsWith("../../") ? path : fromHere;
}

export function projectFileAbove(directory: string): string | undefined {
  return directoriesDownTo(resolve(directory))
    .reverse()
    .map((above) => join(above, ".fabro", "project.toml"))
    .find(isFile);
}

function workflowIn(directory: string): string | undefined {
  return ["workflow.toml", "workflow.fabro", "workflow.dot"].map((name) => join(directory, name)).find(isFile);
}

/** The directories that hold workflows by name: the nearest project's, then the user's. */
function libraries(home: string): string[] {
  const project = directoriesDownTo(process.cwd())
    .reverse()
    .map((above) => join(above, ".fabro"))
    .find((directory) => existsSync(join(directory, "project.toml")) || existsSync(join(directory, "workflows")));
  const roots = project ? [project] : [];
  if (project && isFile(join(project, "project.toml"))) {
    // Diagnostics are discarded here, since they are reported when the file is loaded as a settings layer.
    const shift = readLayer(readSource(join(project, "project.toml")), new Diagnostics()).entries.get(
      "project.directory",
    );
    if (shift) roots.push(resolve(project, String(shift.value)), resolve(project, "..", String(shift.value)));
  }
  return [...new Set([...roots, home])].map((root) => join(root, "workflows"));
}

function namesIn(directories: readonly string[]): string[] {
  return [
    ...new Set(
      directories
        .filter(existsSync)
        .flatMap((library) => readdirSync(library).filter((name) => workflowIn(join(library, name)))),
    ),
  ];
}

export function workflowNames(home: string): string[] {
  return namesIn(libraries(home));
}

/** What a WORKFLOW argument could be here: each workflow that has a name, and the files in the current directory. */
export function workflowsToOffer(home: string): string[] {
  return [...workflowNames(home), ...looseWorkflows()];
}

function looseWorkflows(): string[] {
  const files = readdirSync(".").filter((name) => extname(name) === ".fabro" && isFile(name));
  return [workflowIn("."), ...files].filter((path) => path !== undefined);
}

/** The project's workflows, and those that lie in the current directory. */
export function workflowsHere(home: string): string[] {
  const directories = libraries(home).filter((library) => library !== join(home, "workflows") && existsSync(library));
  const named = directories.flatMap((library) => readdirSync(library).map((name) => workflowIn(join(library, name))));
  return [...named, ...looseWorkflows()].filter((path) => path !== undefined);
}

/** The name of the workflow to use when none is given: the project's, if it has just one. */
export function onlyWorkflow(home: string): string {
  const [first, ...others] = namesIn(libraries(home).filter((library) => library !== join(home, "workflows")));
  if (first !== undefined && others.length === 0) return first;
  const hint =
    first === undefined
      ? "Give a file's path, or make one with: fabro init"
      : `This project has: ${[first, ...others].join(", ")}.`;
  throw new FabroError("usage", `Name a workflow. ${hint}`);
}

/** The graph or TOML file that a WORKFLOW argument names. A missing path is returned as is, and fails when read. */
export function findWorkflow(argument: string, home: string): string {
  const isPath = argument.includes("/") || [".fabro", ".dot", ".gv", ".toml"].includes(extname(argument));
  const directories = isPath ? [] : libraries(home);
  const named = directories.map((library) => workflowIn(join(library, argument))).find(Boolean);
  if (named) return shown(named);
  if (isPath || isFile(argument)) return workflowIn(argument) ?? argument;
  const beside = workflowIn(argument) ?? [`${argument}.fabro`, `${argument}.dot`].find(isFile);
  if (beside) return beside;

  const known = namesIn(directories);
  const meant = nearest(argument, known);
  const hint =
    known.length > 0
      ? `${meant ? `Did you mean ${meant}? ` : ""}There are: ${known.slice(0, 20).join(", ")}.`
      : "Give a file's path, or make a workflow with: fabro init";
  throw new FabroError("invalid_workflow", `There is no workflow or file named "${argument}". ${hint}`);
}
