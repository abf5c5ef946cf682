import type { FileDiff } from "@fabro/protocol";

const TYPES: Record<string, string | undefined> = { "120000": "link", "160000": "submodule" };
const typeOf = (mode: string): string => TYPES[mode] ?? (mode === "100755" ? "executable file" : "file");

const WHY_HIDDEN = {
  secret: "not shown, since it may hold secrets",
  binary: "binary, or over 16 MiB",
  too_large: "too long to show here, so use fabro diff",
};

function modeChange(before: string, after: string): string {
  if (before.startsWith("100") && after.startsWith("100"))
    return after === "100755" ? "made executable" : "no longer executable";
  return `was a ${TYPES[before] ?? "file"}, now a ${TYPES[after] ?? "file"}`;
}

/** What happened to a file besides its changed lines. */
export function describeFile({ path, old_path, old_mode, new_mode, hunks, hidden }: FileDiff): string[] {
  const isEmpty = hunks === "" && !hidden;
  return [
    !old_mode && new_mode && `new ${isEmpty ? "empty " : ""}${typeOf(new_mode)}`,
    !new_mode && "deleted",
    old_mode && new_mode && old_mode !== new_mode && modeChange(old_mode, new_mode),
    hidden && WHY_HIDDEN[hidden],
    old_path !== path && `renamed from ${old_path}`,
  ].filter((fact) => typeof fact === "string");
}

export function letterOf({
  path,
  old_path,
  old_mode,
  new_mode,
}: FileDiff): [letter: string, word: string, tone: string] {
  if (!old_mode) return ["A", "added", "green"];
  if (!new_mode) return ["D", "deleted", "red"];
  return path === old_path ? ["M", "modified", "yellow"] : ["R", "renamed", "cyan"];
}
