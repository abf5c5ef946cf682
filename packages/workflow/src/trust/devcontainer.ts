import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { repositoryRootOf } from "./ownership.ts";
import { requestOf, type TrustRequest } from "./requests.ts";
import { digestOf, scriptsNamedBy, statOf } from "./scripts.ts";

export const DEVCONTAINER_FILES = [".devcontainer/devcontainer.json", ".devcontainer.json"];

/** Its build can read the user's checkout. Consent covers all of `.devcontainer`, and the files that the JSON names. */
export function devcontainerRequests(directory: string): TrustRequest[] {
  const root = repositoryRootOf(directory);
  const file = DEVCONTAINER_FILES.map((name) => join(root, name)).find((path) => statOf(path)?.isFile());
  if (!file) return [];
  const text = readFileSync(file, "utf8");
  const beside = dirname(file) === root ? [] : readdirSync(dirname(file), { recursive: true, encoding: "utf8" });
  const named = [text, ...beside.map((name) => relative(root, join(dirname(file), name)))];
  const asked = { value: digestOf(text).slice(0, 32), powers: ["build_devcontainer" as const] };
  return [requestOf(file, "content", asked, scriptsNamedBy(named, root, [dirname(file)]))];
}
