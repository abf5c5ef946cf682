import { existsSync, readdirSync, statSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { excerpt, firstBytes, type Skill } from "@fabro/protocol";
import type { Sandbox } from "@fabro/sandbox";
import { parse } from "yaml";
import { readText } from "../files/read-text.ts";

const MAX_MEMORY_BYTES = 32 * 1024;
const MAX_FILE_BYTES = 1024 * 1024;
const MEMORY_FILES: [model: RegExp, name: string][] = [
  [/^/, "AGENTS.md"],
  [/claude/, "CLAUDE.md"],
  [/gpt|codex/, ".codex/instructions.md"],
  [/gemini/, "GEMINI.md"],
];

function textOf(path: string, sandbox: Sandbox): string {
  return (readText(path, MAX_FILE_BYTES, sandbox) ?? "").replace(/\r\n?/g, "\n").trim();
}

/** The directories from the repository's root down to `cwd`, or just `cwd` if it is not in a repository. */
function directoriesDownTo(cwd: string): [string, ...string[]] {
  const above: [string, ...string[]] = [cwd];
  while (!existsSync(join(above[0], ".git"))) {
    if (dirname(above[0]) === above[0]) return [cwd];
    above.unshift(dirname(above[0]));
  }
  return above;
}

function memoryPaths(cwd: string, names: readonly string[]): string[] {
  return directoriesDownTo(cwd).flatMap((directory) => names.map((name) => join(directory, name)));
}

function skillDirectories(cwd: string): string[] {
  const [root] = directoriesDownTo(cwd);
  return [join(root, ".fabro", "skills"), join(root, "skills")];
}

/** The project paths that starting a session in `cwd` may read, with any model. They need not exist. */
export function projectPaths(cwd: string): string[] {
  const names = MEMORY_FILES.map(([, name]) => name);
  return [...memoryPaths(cwd, names), ...skillDirectories(cwd)];
}

/** AGENTS.md, and the file that this model's own agent reads, in each directory down to `cwd`. */
export function readMemory(cwd: string, model: string, sandbox: Sandbox): string | undefined {
  const names = MEMORY_FILES.flatMap(([pattern, name]) => (pattern.test(model) ? name : []));
  const sections = new Map<string, string>();
  for (const path of memoryPaths(cwd, names)) {
    const text = textOf(path, sandbox);
    if (text !== "" && !sections.has(text)) sections.set(text, `## ${relative(cwd, path)}\n${text}`);
  }
  const all = [...sections.values()].join("\n\n");
  const kept = firstBytes(all, MAX_MEMORY_BYTES);
  return kept.length < all.length ? `${kept}\n[Cut at 32 KiB. Read the files for the rest.]` : kept || undefined;
}

export function readSkill(
  path: string,
  sandbox: Sandbox,
): { about: { name?: unknown; description?: unknown }; body: string } {
  const [, front = "", body = ""] = /^(?:---[ \t]*\n(.*?)\n---[ \t]*(?:\n|$))?(.*)$/s.exec(textOf(path, sandbox)) ?? [];
  // People write a colon in a description without quoting it, which YAML refuses.
  const quoted = front.replace(
    /^(description:[ \t]+)([^\s"'|>].*: .*)$/m,
    (_, key, value) => key + JSON.stringify(value),
  );
  try {
    return { about: parse(quoted, { schema: "failsafe", logLevel: "error" }) ?? {}, body: body.trim() };
  } catch {
    return { about: {}, body: body.trim() };
  }
}

/** The user's skills, then the project's. Of two with the same name, the later wins. */
export function findSkills(cwd: string, fabroHome: string, sandbox: Sandbox): Skill[] {
  const skills = new Map<string, Skill>();
  for (const library of [join(fabroHome, "skills"), ...skillDirectories(cwd)]) {
    for (const directory of existsSync(library) && statSync(library).isDirectory() ? readdirSync(library).sort() : []) {
      const path = join(library, directory, "SKILL.md");
      const { about, body } = readSkill(path, sandbox);
      const name = String(about.name ?? directory);
      if (body !== "") skills.set(name, { name, description: excerpt(String(about.description ?? ""), 1024), path });
    }
  }
  return [...skills.values()];
}

export class UnknownSkill extends Error {}

/**
 * Replaces a `/name` that starts the prompt, or is alone on a line, with that skill's text. Elsewhere `/name` is
 * ordinary text, such as a URL path. Throws UnknownSkill if the whole prompt is one unknown `/name`.
 */
export function expandSkill(prompt: string, skills: readonly Skill[], sandbox: Sandbox): string {
  for (const { 0: mention, 1: first, 2: alone, index } of prompt.matchAll(
    /^\s*\/([a-z][\w-]*)(?!\S)|\n[ \t]*\/([a-z][\w-]*)[ \t]*(?=\r?\n|$)/gi,
  )) {
    const skill = skills.find(({ name }) => name === (first ?? alone));
    const rest = (prompt.slice(0, index) + prompt.slice(index + mention.length)).trim();
    if (!skill && rest === "")
      throw new UnknownSkill(
        `There is no skill ${mention.trim()}. The skills are: ${skills.map((known) => known.name).join(", ") || "none"}.`,
      );
    if (!skill) continue;
    const { body } = readSkill(skill.path, sandbox);
    return body.includes("{{user_input}}")
      ? body.replaceAll("{{user_input}}", () => rest)
      : `${body}\n\n${rest}`.trim();
  }
  return prompt;
}
