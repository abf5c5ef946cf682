// What the model is told of the instruction files: most at the start, and the rest when it touches what they are about.
import { relative, resolve } from "node:path";
import { callsIn } from "@fabro/models/client";
import { firstBytes } from "@fabro/protocol";
import {
  findInstructions,
  findNestedInstructions,
  type InstructionFile,
  type InstructionPlace,
  isInside,
} from "@fabro/system";
import picomatch from "picomatch";
import type { Session } from "../session.ts";
import { pathsOfCall } from "../tools/tool.ts";
import { fieldsIn } from "./front-matter.ts";

const MAX_FILE_BYTES = 40 * 1024;
const MAX_BYTES = 128 * 1024;
const INTRODUCTION = "These instructions from the project apply to files that you have just touched. Follow them.";

const nameOf = ({ path }: InstructionFile, { cwd, root }: InstructionPlace): string =>
  isInside(path, root) ? relative(cwd, path) : path;

function cutAt(text: string, bytes: number): string {
  const kept = firstBytes(text, bytes);
  return kept.length < text.length ? `${kept}\n[Cut at ${bytes / 1024} KiB. Read the files for the rest.]` : text;
}

/** CLAUDE.md is often a copy of AGENTS.md. */
const distinct = (files: readonly InstructionFile[]): InstructionFile[] =>
  files.filter(({ text }, index) => files.findIndex((other) => other.text === text) === index);

function describe(files: readonly InstructionFile[], place: InstructionPlace): string {
  const sections = files.map((file) => `## ${nameOf(file, place)}\n${cutAt(file.text, MAX_FILE_BYTES)}`);
  return cutAt(sections.join("\n\n"), MAX_BYTES);
}

export function readInstructions(place: InstructionPlace): string | undefined {
  return describe(distinct(findInstructions(place).filter(({ scope }) => !scope)), place) || undefined;
}

function appliesTo(path: string, { scope }: InstructionFile): boolean {
  if (!scope) return true;
  // A comma separates patterns, except between braces.
  const globs = [fieldsIn(scope.frontMatter).paths ?? "**"]
    .flat()
    .flatMap((each) => String(each).split(/,(?![^{]*\})/));
  const patterns = globs
    .map((glob) => glob.trim().replace(/^\.?\/|\/$/g, ""))
    .filter(Boolean)
    .flatMap((glob) => (glob.includes("/") ? [glob, `${glob}/**`] : [`**/${glob}`, `**/${glob}/**`]));
  return picomatch(patterns, { dot: true })(relative(scope.directory, path));
}

/** Journals the instructions for what the last reply's calls touched, unless the conversation has them. */
export function addNestedInstructions({ instructions: place, conversation, tools, reporter, visit }: Session): void {
  const { turns, project } = conversation;
  const last = turns.at(-1);
  if (!place || last?.role !== "assistant") return;
  const paths = callsIn(last.parts)
    .flatMap((call) =>
      pathsOfCall(
        tools.find(({ name }) => name === call.name),
        call.arguments,
      ),
    )
    .map((path) => resolve(place.cwd, path));
  if (paths.length === 0) return;
  const scoped = findInstructions(place).filter(({ scope }) => scope);
  const found = paths.flatMap((path) =>
    [...scoped, ...findNestedInstructions(place, path)].filter((file) => appliesTo(path, file)),
  );
  // Judged by the turns, so that what a compaction or an undo took away is told again.
  const told = [
    project?.memory,
    ...turns.map((turn) => (turn.role === "user" && turn.kind === "note" ? turn.text : "")),
  ];
  const isTold = (file: InstructionFile): boolean => told.some((text) => text?.includes(`## ${nameOf(file, place)}\n`));
  const fresh = distinct(found).filter((file) => !isTold(file));
  if (fresh.length === 0) return;
  const text = `${INTRODUCTION}\n\n${describe(fresh, place)}`;
  reporter.emit({
    event: "agent.instructions",
    properties: { files: fresh.map((file) => nameOf(file, place)), text, visit },
  });
}
