import { mayHoldSecrets } from "@fabro/format";
import { type ChangedFile, filesIn, workOf } from "@fabro/git";
import type { FileChange, RunSummary } from "@fabro/protocol";

const MAX_FILE_BYTES = 256 * 1024;

async function describeFile({ work: { repo, prefix, base, tree }, path, change }: ChangedFile): Promise<FileChange> {
  const name = prefix + path;
  const read = async (treeish: string, isThere: boolean): Promise<Buffer> =>
    isThere ? repo.bytes(["cat-file", "blob", `${treeish}:${path}`]) : Buffer.alloc(0);
  const sides = await Promise.all([read(base, change !== "added"), read(tree, change !== "deleted")]);
  const flags = {
    sensitive: mayHoldSecrets(name),
    binary: sides.some((bytes) => bytes.includes(0)),
    truncated: sides.some(({ length }) => length > MAX_FILE_BYTES),
  };
  const isShown = !Object.values(flags).includes(true);
  const side = (bytes: Buffer): FileChange["old_file"] => ({ name, contents: isShown ? bytes.toString() : null });
  const unified_patch = isShown
    ? await repo.text(["diff-tree", "--patch", base, tree, "--", `:(literal)${path}`])
    : null;
  return { old_file: side(sides[0]), new_file: side(sides[1]), change_kind: change, unified_patch, ...flags };
}

/** A page of `GET ~/files`: the changed files from `start` to before `end`, and the totals of all. */
export async function changedFilesOf(run: RunSummary, start: number, end: number): Promise<object> {
  const works = await workOf(run, process.env);
  const files = await filesIn(works);
  const stats = { additions: 0, deletions: 0 };
  for (const { repo, base, tree } of works) {
    for (const line of await repo.list(["diff-tree", "-r", "-z", "--numstat", "--no-renames", base, tree])) {
      const [added, deleted] = line.split("\t");
      stats.additions += Number(added) || 0;
      stats.deletions += Number(deleted) || 0;
    }
  }
  const data: FileChange[] = [];
  for (const file of files.slice(start, end)) data.push(await describeFile(file));
  const has_more = end < files.length;
  return { data, meta: { has_more, stats, total_changed: files.length, truncated: has_more } };
}
