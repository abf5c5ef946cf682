import { excerpt, plural } from "./text.ts";

const SUBJECT_ARGUMENTS = ["command", "file_path", "pattern", "url", "task", "skill_name", "path", "question"];

/** What a tool call is about, on one line. Paths under `directory` are shown relative to it. */
export function subjectOf(args: unknown, directory?: string): string {
  const given: Record<string, unknown> = Object(args);
  const relative = (path: string): string =>
    directory !== undefined && path.startsWith(`${directory}/`) ? path.slice(directory.length + 1) : path;
  const patched = [...String(given.patch).matchAll(/^\*\*\* \w+ File: (.*)$/gm)].map(([, path = ""]) => relative(path));
  if (patched.length > 0) return excerpt(patched.join(", "), 160);
  if (Array.isArray(given.todos)) return plural(given.todos.length, "item");
  const name = SUBJECT_ARGUMENTS.find((argument) => typeof given[argument] === "string");
  if (name === undefined) return excerpt(JSON.stringify(args) ?? "", 160);
  if (!name.endsWith("path")) return excerpt(String(given[name]), 160);
  // The end of a path says the most.
  const path = relative(String(given[name]));
  return excerpt(path.length > 160 ? `…${path.slice(-159)}` : path, 160);
}
