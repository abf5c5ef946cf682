import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Repo } from "./repo.ts";
import { withOwnIndex } from "./snapshot.ts";

export interface Merge {
  /** Has our side of each conflict. */
  tree: string;
  conflicts: string[];
}

/** A three-way merge of trees that touches no file and no index. `git merge-tree` does this only from git 2.38. */
export function mergeTrees(repo: Repo, base: string, ours: string, theirs: string): Promise<Merge> {
  return withOwnIndex(repo, "empty", async (env, scratch) => {
    await repo.text(["read-tree", "-i", "-m", "--aggressive", base, ours, theirs], { env });
    const unmerged = new Map<string, { mode: string; sha: string; stage: string }[]>();
    for (const entry of await repo.list(["ls-files", "--unmerged", "-z"], { env })) {
      const [, mode = "", sha = "", stage = "", path = ""] = /^(\d+) (\w+) (\d)\t(.*)$/s.exec(entry) ?? [];
      unmerged.set(path, [...(unmerged.get(path) ?? []), { mode, sha, stage }]);
    }

    const conflicts: string[] = [];
    for (const [path, sides] of unmerged) {
      const [original, mine, yours] = sides;
      if (!original || !mine || !yours || sides.some(({ mode }) => !mode.startsWith("100"))) {
        conflicts.push(path);
        continue;
      }
      const files = [mine, original, yours].map((_, index) => join(scratch, `side-${index}`));
      for (const [index, { sha }] of [mine, original, yours].entries())
        writeFileSync(files[index] ?? "", await repo.bytes(["cat-file", "blob", sha]));
      const merged = await repo.bytes(["merge-file", "--stdout", "--quiet", ...files]).catch(() => undefined);
      if (!merged) {
        conflicts.push(path);
        continue;
      }
      const sha = await repo.text(["hash-object", "-w", "--stdin", "--no-filters"], { input: merged });
      await repo.text(
        ["update-index", "--add", "--cacheinfo", mine.mode === original.mode ? yours.mode : mine.mode, sha, path],
        { env },
      );
    }
    const ourSides = conflicts.map((path) => {
      const { mode = "0", sha = base } = unmerged.get(path)?.find(({ stage }) => stage === "2") ?? {};
      // Mode 0 removes the path, whatever object it names.
      return `${mode} ${sha}\t${path}\0`;
    });
    if (conflicts.length > 0)
      await repo.text(["update-index", "-z", "--index-info"], { env, input: ourSides.join("") });
    return { tree: await repo.text(["write-tree"], { env }), conflicts };
  });
}
