// fabro cannot mask what another program reads, so it keeps that program from reading the files that hold secrets.
import { existsSync } from "node:fs";
import { basename, resolve } from "node:path";
import { commandsIn, filesShownBy } from "../tools/shell-commands.ts";
import type { ExternalCall } from "./calls.ts";

export const SECRET_FILES = [".env*", "*.env", ".dev.vars", ".npmrc"];
/** A name that ends in one of these shows which variables there are, without their values. */
export const TEMPLATE_ENDINGS = ["example", "sample", "template", "dist", "defaults", "schema"];
export const SECRET_REFUSAL =
  "That file holds secrets, so you may not read or rewrite it. Programs that you run can still load it, and you can append to it.";

/** A regular expression for the name of a secret file, in the syntax that JavaScript and RE2 share. */
export const SECRET_NAME = SECRET_FILES.map((glob) => glob.replaceAll(".", "\\.").replace("*", "[\\w.-]*")).join("|");
const IS_SECRET = new RegExp(`^(?:${SECRET_NAME})$`, "i");

export function isSecretFile(path: string): boolean {
  const name = basename(path).replace(/\*$/, "");
  return IS_SECRET.test(name) && !TEMPLATE_ENDINGS.some((ending) => name.endsWith(ending));
}

/** Recognises the usual ways to print a file. It prevents accidents, and does not stop a determined agent. */
export function printsSecretFile(script: string): boolean {
  return commandsIn(script).some((command, index, commands) => {
    // As in `export $(cat .env | xargs)`, which loads the file.
    const isLoaded = /^(?:export|env|eval) .*\$$/.test(commands[index - 1]?.words.join(" ") ?? "");
    return !isLoaded && filesShownBy(command).some(isSecretFile);
  });
}

/** The files that a call reads or changes. Each agent has its own name for the argument. */
export function filesOf({ name, arguments: args, effect, writes = [] }: ExternalCall): string[] {
  const { file_path, filePath, path } = Object(args);
  const named = effect === "read" && name !== "glob" ? [file_path, filePath, path] : writes;
  return named.filter((file) => typeof file === "string");
}

/** An edit counts too, since its result shows the lines around it. */
export function readsSecretFile(call: ExternalCall, cwd: string): boolean {
  const { command, glob, include } = Object(call.arguments);
  if (call.name === "shell") return typeof command === "string" && printsSecretFile(command);
  const isThere = (file: string): boolean => isSecretFile(file) && existsSync(resolve(cwd, file));
  return filesOf(call).some(isThere) || (call.effect === "read" && isSecretFile(String(glob ?? include)));
}
