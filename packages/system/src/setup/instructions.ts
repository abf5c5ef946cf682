// Finds the instruction files that people keep for coding agents, and follows their imports.
import { existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { directoriesDownTo, isInside, realPathOf } from "../paths.ts";
import { markdownFilesIn, readSetupFile, type SetupPlace, splitFrontMatter } from "./places.ts";

/** As in Claude Code. */
const MAX_IMPORT_DEPTH = 4;
const CODE = /^ {0,3}(`{3,}|~{3,})[\s\S]*?(?:^ {0,3}\1|(?![\s\S]))|`[^`\n]*`/gm;
const COMMENT = /^ {0,3}<!--[\s\S]*?-->[ \t]*\n?/gm;
const IMPORT = /(?<=^|[\s(*_])@((?:\\ |[^\s*)])+)/g;

/** What a dependency tells its own developers is no instruction for this project. */
const NOT_THE_PROJECTS = /(?:^|\/)(?:node_modules|site-packages|\.git|\.claude)(?:\/|$)/;

const OF_CLAUDE = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
/** By the vendor of the models that read them. */
const OF_OTHER_AGENTS = Object.entries({ openai: ".codex/instructions.md", gemini: "GEMINI.md" });
export const INSTRUCTION_NAMES = [
  "AGENTS.md",
  ...OF_CLAUDE,
  ".claude/rules",
  ...OF_OTHER_AGENTS.map(([, name]) => name),
];

export interface InstructionFile {
  path: string;
  text: string;
  isImported: boolean;
  /** Set for a rule that holds only for some files: its front matter, and where its `paths` start. */
  scope?: { frontMatter: string; directory: string };
}

export interface InstructionPlace extends SetupPlace {
  /** Who made the model, or "" if that is unknown. Without it, the files for every model are read. */
  vendor?: string;
  /** Whether to leave out a file that is imported. `askedBy` is the project's file that leads to it, if one does. */
  skipsImport?(path: string, askedBy: string | undefined): boolean;
}

/** Where a session in `cwd` may find instructions. The paths need not exist. */
export function instructionPaths({ cwd, root }: Pick<SetupPlace, "cwd" | "root">): string[] {
  return directoriesDownTo(cwd, root).flatMap((directory) => INSTRUCTION_NAMES.map((name) => join(directory, name)));
}

function importsIn(text: string): string[] {
  const written = [...text.replace(CODE, "").matchAll(IMPORT)].map(([, path = ""]) => path.replaceAll("\\ ", " "));
  // The import may end a sentence, or name a section.
  return written.map((path) => path.replace(/#.*|[.,;:]+$/, "")).filter(Boolean);
}

/** Comments are notes for people. One inside a code block is an example, and stays. */
function withoutComments(text: string): string {
  return text.replace(new RegExp(`${CODE.source}|(${COMMENT.source})`, "gm"), (all, _, comment) =>
    comment ? "" : all,
  );
}

/** Collects files in the order in which a model should read them. Each is read once. */
class Collector {
  readonly files: InstructionFile[] = [];
  readonly #place: InstructionPlace;
  readonly #seen = new Set<string>();

  constructor(place: InstructionPlace) {
    this.#place = place;
  }

  addUsers(directory: string): void {
    this.#add(join(directory, "CLAUDE.md"), undefined);
    for (const path of markdownFilesIn(join(directory, "rules"))) this.#add(path, undefined, this.#place.root);
  }

  /** For a directory above the repository. */
  addAncestors(directory: string): void {
    for (const path of ["CLAUDE.md", "CLAUDE.local.md"].map((name) => join(directory, name)))
      this.#addText(path, this.#place.readOutside(path), path, undefined, 0);
  }

  addProjects(directory: string): void {
    const { vendor } = this.#place;
    const own = OF_OTHER_AGENTS.flatMap(([reader, name]) => ((vendor ?? reader) === reader ? name : []));
    // CLAUDE.md stands in for a model that has no file of its own.
    const hasOwn = vendor && own.some((name) => existsSync(join(directory, name)));
    const names = ["AGENTS.md", ...own, ...OF_CLAUDE.filter((name) => !hasOwn || name !== "CLAUDE.md")];
    for (const path of names.map((name) => join(directory, name))) this.#add(path, path);
    for (const path of markdownFilesIn(join(directory, ".claude", "rules"))) this.#add(path, path, directory);
  }

  /** `askedBy` is the project's file that leads here, if one does. `ruleBase` is given for a rule. */
  #add(path: string, askedBy: string | undefined, ruleBase?: string, depth = 0): void {
    if (existsSync(path)) this.#addText(path, readSetupFile(this.#place, path, askedBy).text, askedBy, ruleBase, depth);
  }

  #addText(path: string, whole = "", askedBy: string | undefined, ruleBase: string | undefined, depth: number): void {
    const { frontMatter, body } = splitFrontMatter(whole);
    const text = withoutComments(body).trim();
    if (text === "" || text.includes("\0") || this.#seen.has(realPathOf(path))) return;
    this.#seen.add(realPathOf(path));
    const first = this.files.push({ path, text, isImported: depth > 0 }) - 1;
    const imports = (depth < MAX_IMPORT_DEPTH ? importsIn(text) : []).map((written) => this.#locate(written, path));
    for (const each of imports)
      if (!this.#place.skipsImport?.(each, askedBy)) this.#add(each, askedBy, undefined, depth + 1);
    if (ruleBase && /^paths\s*:/m.test(frontMatter))
      for (const file of this.files.slice(first)) file.scope = { frontMatter, directory: ruleBase };
  }

  /** People write paths for their checkout. The run's copy is used where it has the file. */
  #locate(written: string, from: string): string {
    const { root, checkout, home } = this.#place;
    const directory = isInside(from, root) ? join(checkout, relative(root, dirname(from))) : dirname(from);
    const path = written.startsWith("~/") ? join(home, written.slice(2)) : resolve(directory, written);
    const copy = join(root, relative(checkout, path));
    return isInside(path, checkout) && existsSync(copy) ? copy : path;
  }
}

/** The user's files, and then the project's, from the outermost directory down to the working directory. */
export function findInstructions(place: InstructionPlace): InstructionFile[] {
  const { cwd, root, checkout, home, claudeHome } = place;
  const collector = new Collector(place);
  collector.addUsers(claudeHome);
  // Above the home, a file may be anyone's.
  for (const directory of isInside(checkout, home) ? directoriesDownTo(checkout, home).slice(0, -1) : [])
    collector.addAncestors(directory);
  for (const directory of directoriesDownTo(cwd, root)) collector.addProjects(directory);
  return collector.files;
}

/** The files of the directories on the way to `paths` that `findInstructions` does not cover. */
export function findNestedInstructions(place: InstructionPlace, ...paths: string[]): InstructionFile[] {
  const { cwd, root } = place;
  const collector = new Collector(place);
  const directories = paths.flatMap((path) => (isInside(path, root) ? directoriesDownTo(path, root) : []));
  for (const directory of new Set(directories))
    if (!isInside(cwd, directory) && !NOT_THE_PROJECTS.test(relative(root, directory)))
      collector.addProjects(directory);
  return collector.files;
}
