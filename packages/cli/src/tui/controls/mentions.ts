// `@path` in the composer: completing it, and turning `@path:40-52` into a comment.
import { readdirSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import type { LineComment } from "@fabro/protocol";
import { parsePlace } from "../../input/places.ts";

function namesIn(directory: string): string[] {
  try {
    const entries = readdirSync(directory, { withFileTypes: true }).filter(({ name }) => name !== ".git");
    return entries.map((entry) => (entry.isDirectory() ? `${entry.name}/` : entry.name)).sort();
  } catch {
    return [];
  }
}

/**
 * Completes the `@path` that `before` ends with, as a shell does: `rest` is what all the `matches` have in common.
 * Undefined if it ends with something else.
 */
export function completeMention(before: string, root: string): { rest: string; matches: string[] } | undefined {
  const typed = /(?:^|[\s(])@((?:\\ |\S)*)$/.exec(before)?.[1]?.replaceAll("\\ ", " ");
  if (typed === undefined || parsePlace(typed)) return undefined;
  const start = typed.slice(typed.lastIndexOf("/") + 1);
  const matches = namesIn(join(root, typed.slice(0, typed.length - start.length))).filter(
    (name) => name.startsWith(start) && (start !== "" || !name.startsWith(".")),
  );
  const shared = [...(matches[0] ?? "")];
  while (!matches.every((name) => name.startsWith(shared.join("")))) shared.pop();
  return { rest: shared.join("").slice(start.length).replaceAll(" ", "\\ "), matches };
}

function kindAt(path: string): "file" | "directory" | undefined {
  try {
    return statSync(path).isDirectory() ? "directory" : "file";
  } catch {
    return undefined;
  }
}

/** `@host:8080` stays text. A mistyped name in a real directory counts, so that the steer is refused. */
export function mentionedLines(text: string, root: string): LineComment[] {
  const isMeant = (path: string): boolean =>
    path.includes("/") ? kindAt(join(root, dirname(path))) === "directory" : kindAt(join(root, path)) === "file";
  return [...text.matchAll(/(?<=^|[\s(])@((?:\\ |\S)*\d)/g)].flatMap(([, mention = ""]) => {
    const place = parsePlace(mention.replaceAll("\\ ", " "));
    return place && isMeant(place.path) ? place : [];
  });
}
