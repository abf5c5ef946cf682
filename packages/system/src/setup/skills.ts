// Finds the skills and commands that people keep for fabro and for other coding agents.
import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { directoriesDownTo } from "../paths.ts";
import { markdownFilesIn, namesIn, readSetupFile, type SetupPlace } from "./places.ts";

type Place = Pick<SetupPlace, "cwd" | "root" | "home" | "claudeHome" | "fabroHome">;

export interface SkillFile {
  /** Its name, unless its front matter gives one. */
  name: string;
  path: string;
  text: string;
  /** Its real path, if it is not the project's own file. */
  outside?: string;
  /** Other agents do not find it themselves. */
  isFabros: boolean;
}

/** The user's own, outside fabro's home. */
export function usersSkillLibraries({ home, claudeHome }: Pick<Place, "home" | "claudeHome">): string[] {
  return [join(home, ".agents", "skills"), join(claudeHome, "commands"), join(claudeHome, "skills")];
}

const fabrosLibraries = ({ fabroHome, root }: Place): string[] => [
  join(fabroHome, "skills"),
  join(root, ".fabro", "skills"),
  join(root, "skills"),
];

/** Of two skills with one name, the later wins. As in Claude Code, that is the user's own and not the project's. */
export function skillLibraries(place: Place): string[] {
  const [shared = "", commands = "", skills = ""] = usersSkillLibraries(place);
  const projects = (path: string): string[] =>
    directoriesDownTo(place.cwd, place.root).map((directory) => join(directory, path));
  return [
    ...[shared, ...projects(".agents/skills")],
    ...[...projects(".claude/commands"), commands],
    ...[...projects(".claude/skills"), skills],
    ...fabrosLibraries(place),
  ];
}

export function findSkillFiles(place: SetupPlace): SkillFile[] {
  return skillLibraries(place).flatMap((library) => {
    const isFabros = fabrosLibraries(place).includes(library);
    const found = library.endsWith("commands")
      ? markdownFilesIn(library).map((path) => ({
          name: relative(library, path).slice(0, -3).replaceAll("/", ":"),
          path,
        }))
      : namesIn(library).map((name) => ({ name, path: join(library, name, "SKILL.md") }));
    const isUsers = [...usersSkillLibraries(place), join(place.fabroHome, "skills")].includes(library);
    return found
      .filter(({ path }) => existsSync(path))
      .flatMap(({ name, path }) => {
        const { text, outside } = readSetupFile(place, path, isUsers ? undefined : path);
        return text ? { name, path, text, outside, isFabros } : [];
      });
  });
}
