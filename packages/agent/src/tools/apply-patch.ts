import type { Stats } from "node:fs";
import { lstat } from "node:fs/promises";
import { resolve } from "node:path";
import { messageOf } from "@fabro/protocol";
import { entryPathOf, realPathOf } from "@fabro/system";
import * as z from "zod";
import { writeAtomically } from "../files/atomic-write.ts";
import { checkEncoding } from "../files/text-format.ts";
import { changeFile } from "./masked-files.ts";
import { applyHunks, type FileChange, parsePatch } from "./patch-format.ts";
import { defineTool, shownPath, type Tool, type ToolContext, type ToolOutcome } from "./tool.ts";
import {
  checkRead,
  checkSize,
  hardLinkNote,
  hashesAfter,
  isBinary,
  loadTarget,
  newTarget,
  replacementFor,
  type WriteTarget,
  writeOf,
} from "./write-target.ts";

/** `like` is the file whose mode it gets, if not the one that it replaces. */
type PlannedFile = WriteTarget & { like?: Stats };

/** The files as the patch's changes so far would leave them. Nothing is written before `commit`. */
class PatchPlan {
  readonly #context: ToolContext;
  /** By real path. */
  readonly #writes = new Map<string, PlannedFile>();
  /** The model's name for each, by `entryPathOf`. */
  readonly #deletions = new Map<string, string>();

  constructor(context: ToolContext) {
    this.#context = context;
  }

  async add({ action, path: name, moveTo, hunks }: FileChange): Promise<void> {
    if (action === "Delete") return this.#delete(name);
    if (action === "Add") await this.#cancelDeletion(name);
    const file = await this.#load(name);
    const lines = hunks.flatMap((hunk) => hunk.lines);
    if (action === "Add") {
      const content = replacementFor(file, lines.map(({ text }) => `${text}\n`).join(""), this.#context);
      return this.#write({ ...file, content, readStatus: "whole" }, moveTo);
    }
    if (!file.stats && !this.#writes.has(file.path)) throw new Error("there is no such file");
    if (hunks.length === 0 && isBinary(file)) checkSize(file);
    else checkRead(file, ["partial"]);
    checkEncoding(name, file.content, lines.map(({ mark, text }) => (mark === "+" ? text : "")).join(""));
    const text = hunks.map((hunk) => JSON.stringify(hunk)).join();
    const content = changeFile(file, text, this.#context, (seen) => applyHunks(seen, hunks));
    return this.#write({ ...file, content }, moveTo);
  }

  async commit(): Promise<ToolOutcome> {
    const { cwd } = this.#context;
    const files = [...this.#writes.values()];
    const writes = files.map((file) => ({ ...writeOf(file, file.content), like: file.like ?? file.stats }));
    await writeAtomically(writes, [...this.#deletions.keys()]);
    const deleted = [...this.#deletions.values()].map((name) => shownPath(cwd, name));
    return {
      output: [
        ...deleted.map((name) => `Deleted ${name}`),
        ...files.map((file) => `Wrote ${shownPath(cwd, file.name)}${hardLinkNote(file) && `.${hardLinkNote(file)}`}`),
      ].join("\n"),
      filesWritten: [...new Set([...deleted, ...files.map(({ name }) => shownPath(cwd, name))])],
      fileHashes: Object.fromEntries(files.flatMap((file) => Object.entries(hashesAfter(file, file.content)))),
    };
  }

  async #load(name: string): Promise<PlannedFile> {
    const absolute = resolve(this.#context.cwd, name);
    const entry = entryPathOf(absolute);
    const path = this.#deletions.has(entry) ? entry : realPathOf(absolute);
    const planned = this.#writes.get(path);
    if (planned) return planned;
    return this.#deletions.has(path) ? newTarget(name, path, this.#context) : loadTarget(name, this.#context);
  }

  /** Models rewrite a text file by deleting and adding it. As one replacement, that keeps its mode and line endings. */
  async #cancelDeletion(name: string): Promise<void> {
    const entry = entryPathOf(resolve(this.#context.cwd, name));
    if (!this.#deletions.has(entry) || this.#writes.has(entry) || !(await lstat(entry)).isFile()) return;
    if (!isBinary(await loadTarget(name, this.#context))) this.#deletions.delete(entry);
  }

  async #write(file: PlannedFile, moveTo: string | undefined): Promise<void> {
    const destination = moveTo ? await this.#load(moveTo) : file;
    if (destination.path === file.path) {
      this.#writes.set(file.path, file);
      return;
    }
    checkRead(destination);
    await this.#delete(file.name);
    const { content, readStatus, like = file.stats } = file;
    this.#writes.set(destination.path, { ...destination, content, readStatus, like });
  }

  async #delete(name: string): Promise<void> {
    const entry = entryPathOf(resolve(this.#context.cwd, name));
    const stats = await lstat(entry).catch(() => undefined);
    const wasPlanned = this.#writes.delete(entry);
    if (!stats && !wasPlanned) throw new Error("there is no such file");
    // Neither a link nor a binary file can be read. A link's target stays.
    if (stats && !stats.isSymbolicLink() && !wasPlanned) {
      const file = await loadTarget(name, this.#context);
      if (!isBinary(file)) checkRead(file, ["partial"]);
    }
    if (stats) this.#deletions.set(entry, name);
  }
}

export const applyPatchTool: Tool = defineTool({
  name: "apply_patch",
  description: `Add, change, move or delete files. Read an existing file with read_file first. If any part does not fit, nothing changes.
*** Begin Patch
*** Update File: path/to/file
*** Move to: new/path (optional)
@@ the line that opens the function or class (optional)
 about three lines of context
-a line to remove
+a line to add
*** Add File: path/to/new
+each of its lines
*** Delete File: path/to/old
*** End Patch`,
  parameters: z.object({ patch: z.string().min(1) }),
  effect: "write",
  isOfferedTo: (vendor) => vendor === "openai",
  paths: ({ patch }) => parsePatch(patch).flatMap(({ path, moveTo }) => (moveTo ? [path, moveTo] : [path])),
  async run({ patch }, context) {
    const plan = new PatchPlan(context);
    for (const change of parsePatch(patch)) {
      await plan.add(change).catch((cause: unknown) => {
        throw new Error(`Nothing was changed. In ${change.path}: ${messageOf(cause)}`, { cause });
      });
    }
    return plan.commit();
  },
});
