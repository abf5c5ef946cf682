import { dirname } from "node:path";
import { excerpt, type Skill } from "@fabro/protocol";
import { LOCAL, type Sandbox } from "@fabro/sandbox";
import { findSkillFiles, type SetupPlace, splitFrontMatter } from "@fabro/system";
import { readText } from "../files/read-text.ts";
import { fieldsIn } from "./front-matter.ts";

const MAX_FILE_BYTES = 1024 * 1024;
const PLACEHOLDER = /\{\{user_input\}\}|\$ARGUMENTS(?:\[(\d+)\]|\b)|(?<![\w\\])\$(\d)(?![\w.,]?\d|\w)/g;

/** An external agent lists the skills in its own folders itself, so it is told only of fabro's. */
export function findSkills(place: SetupPlace, isExternal: boolean): Skill[] {
  const skills = new Map<string, Skill>();
  for (const { name: given, path, text, outside, isFabros } of findSkillFiles(place)) {
    const { frontMatter, body } = splitFrontMatter(text);
    const fields = fieldsIn(frontMatter);
    const name = String(fields.name ?? given);
    const description = excerpt(String(fields.description ?? body.replace(/^#+ *|\n.*/gs, "")), 1024);
    const is_unlisted = fields["disable-model-invocation"] === "true" || (isExternal && !isFabros) || undefined;
    if (body !== "") skills.set(name, { name, description, path, outside, is_unlisted });
  }
  return [...skills.values()];
}

export const listedAmong = (skills: readonly Skill[] = []): Skill[] => skills.filter(({ is_unlisted }) => !is_unlisted);

/** For an agent that has no `use_skill`. Empty if there is none to tell it of. */
export function describeSkillFiles(skills: readonly Skill[] | undefined): string {
  const lines = listedAmong(skills).map(({ name, description, path }) => `- ${name}: ${description} (${path})`);
  return lines.length > 0
    ? `When one of these skills fits the task, read its file and follow it.\n${lines.join("\n")}`
    : "";
}

/** The skill's text, with `input` in its placeholders or else after it. `$0` is the first word of `input`. */
export function skillText({ path, outside }: Skill, input: string, sandbox: Sandbox): string {
  const { body } = splitFrontMatter(readText(outside ?? path, MAX_FILE_BYTES, outside ? LOCAL : sandbox) ?? "");
  const words = [...input.matchAll(/"([^"]*)"|'([^']*)'|\S+/g)].map(
    ([word, double, single]) => double ?? single ?? word,
  );
  // In fabro's own skills, `$1` is part of a script.
  const takesWords = /\/\.(?:claude|agents)\//.test(path);
  let isUsed = false;
  const filled = body
    .replace(/\$\{CLAUDE_SKILL_DIR\}/g, () => dirname(path))
    .replace(PLACEHOLDER, (all, index, short) => {
      const value = short ? (takesWords ? words[short] : undefined) : index ? words[index] : input;
      isUsed ||= value !== undefined;
      return value ?? all;
    });
  return isUsed ? filled : `${filled}\n\n${input}`.trim();
}

export class UnknownSkill extends Error {}

/**
 * Replaces a `/name` that starts the prompt, or is alone on a line, with that skill's text. Elsewhere `/name` is
 * ordinary text, such as a URL path. Throws UnknownSkill if the whole prompt is one unknown `/name`, unless the agent
 * may have skills that fabro does not know of.
 */
export function expandSkill(prompt: string, skills: readonly Skill[], sandbox: Sandbox, mayHaveMore = false): string {
  for (const { 0: mention, 1: first, 2: alone, index } of prompt.matchAll(
    /^\s*\/([a-z][\w:-]*)(?!\S)|\n[ \t]*\/([a-z][\w:-]*)[ \t]*(?=\r?\n|$)/gi,
  )) {
    const skill = skills.find(({ name }) => name === (first ?? alone));
    const rest = (prompt.slice(0, index) + prompt.slice(index + mention.length)).trim();
    if (skill) return skillText(skill, rest, sandbox);
    if (rest === "" && !mayHaveMore)
      throw new UnknownSkill(
        `There is no skill ${mention.trim()}. The skills are: ${skills.map((known) => known.name).join(", ") || "none"}.`,
      );
  }
  return prompt;
}
