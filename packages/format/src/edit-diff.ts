import { isEnvFile } from "@fabro/protocol";
import { structuredPatch } from "diff";

export interface DiffLine {
  kind: "added" | "removed" | "context" | "gap";
  text: string;
}

/** Past this the two texts have little in common, and finding what they do have takes seconds. */
const MAX_EDITS = 500;
const KINDS: Record<string, DiffLine["kind"]> = { "+": "added", "-": "removed", " ": "context" };

function allOf(kind: DiffLine["kind"], text: string): DiffLine[] {
  const lines = text === "" ? [] : text.replace(/\r?\n$/, "").split(/\r?\n/);
  return lines.map((line) => ({ kind, text: line }));
}

function marked(line: string): DiffLine {
  const kind = KINDS[line.charAt(0)];
  return kind ? { kind, text: line.slice(1) } : { kind: "context", text: line };
}

function between(before: string, after: string): DiffLine[] {
  const ended = (text: string): string => (text === "" || text.endsWith("\n") ? text : `${text}\n`);
  const options = { context: 2, maxEditLength: MAX_EDITS, stripTrailingCr: true };
  const patch = structuredPatch("", "", ended(before), ended(after), undefined, undefined, options);
  if (!patch) return [...allOf("removed", before), ...allOf("added", after)];
  return patch.hunks.flatMap(({ lines }): DiffLine[] => [{ kind: "gap", text: "" }, ...lines.map(marked)]).slice(1);
}

/** A file's patch as git prints it. */
export function diffOfFile(unifiedPatch: string): DiffLine[] {
  const lines = unifiedPatch.split("\n");
  const start = lines.findIndex((line) => line.startsWith("@@"));
  return lines
    .slice(start === -1 ? lines.length : start)
    .filter((line) => line !== "" && !line.startsWith("\\"))
    .map((line) => (line.startsWith("@@") ? { kind: "gap", text: line } : marked(line)));
}

/** A patch of several files as git prints it. Each file opens with its name, and a file that may hold secrets has no more. */
export function diffOfFiles(patch: string): DiffLine[] {
  return patch
    .split(/^diff --git /m)
    .slice(1)
    .flatMap((file): DiffLine[] => {
      const [header = ""] = file.split(/^(?:@@|GIT binary patch)/m, 1);
      const name = / "?b\/(.*?)"?$/m.exec(header)?.[1] ?? "";
      const how =
        /^(?:new file|deleted|new mode|rename from .*)/m.exec(header)?.[0] ??
        (file.includes("\nGIT binary patch") && "binary");
      const title: DiffLine = { kind: "gap", text: how ? `${name} (${how})` : name };
      return mayHoldSecrets(name) ? [title] : [title, ...diffOfFile(file).slice(1)];
    });
}

/** By its name alone. Such a file's contents are not put on a screen unasked. */
export function mayHoldSecrets(path: string): boolean {
  return isEnvFile(path) || /(?:^|\/)(?:\.env[^/]*|id_rsa[^/]*|id_ed25519[^/]*|[^/]*\.(?:pem|key|p12))$/.test(path);
}

function ofPatch(patch: string): DiffLine[] {
  const lines = patch
    .trim()
    .split(/\r?\n/)
    .filter((line) => !/^\*\*\* (Begin Patch|End Patch|End of File)|^\\ No newline/.test(line))
    .map(
      (line): DiffLine =>
        /^(@@|\*\*\* )/.test(line) ? { kind: "gap", text: line.replace(/^@@.*|^\*\*\* /, "") } : marked(line),
    );
  const shown = lines.filter(({ kind, text }, index) => kind !== "gap" || text || lines[index - 1]?.kind !== "gap");
  // The call's subject already names a single file.
  const isOneFile = shown.filter(({ kind, text }) => kind === "gap" && text).length === 1;
  return isOneFile && shown[0]?.kind === "gap" ? shown.slice(1) : shown;
}

/** The change that a tool call asks for, from its arguments alone. Empty if the call is not an edit. */
export function diffOfCall(args: unknown): DiffLine[] {
  const { patch, old_string, new_string, file_path, content }: Record<string, unknown> = Object(args);
  if (typeof patch === "string") return ofPatch(patch);
  if (typeof old_string === "string" && typeof new_string === "string") return between(old_string, new_string);
  return typeof file_path === "string" && typeof content === "string" ? allOf("added", content) : [];
}
