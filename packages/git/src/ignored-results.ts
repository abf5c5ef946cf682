// An ignored file that a run made may be the very result that it was asked for, such as `results/report.csv`.
import { join } from "node:path";
import { CACHE, entriesOf } from "./copies/paths.ts";
import { BUILD_PRODUCT } from "./copies/python.ts";
import { isCopy, statOf } from "./files.ts";
import type { Workspace } from "./workspace/workspace.ts";

/** What builds, tests and package managers write, and would write again. */
const BY_PRODUCT =
  /(?:^|\/)(?:dist|build|_build|target|bin|obj|vendor|deps|Pods|node_modules|coverage|htmlcov|te?mp|logs?|test-results|playwright-report|\.(?!env)[^/]+)(?:\/|$)|\.(?:log|o|a|d|class|jar|map|lock|pid|tmp|bak|orig|swp|test|out)$|-lock\.\w+$/;
const MAX_ENTRIES_COMPARED = 1000;

const isByProduct = (path: string): boolean => BY_PRODUCT.test(path) || CACHE.test(path) || BUILD_PRODUCT.test(path);

/** Those of the `ignored` paths that hold something besides by-products, of which the checkout has no copy. */
export async function madeByRun({ directory, checkout }: Workspace, ignored: readonly string[]): Promise<string[]> {
  let compared = 0;
  const isUnsaved = async (path: string): Promise<boolean> => {
    if (isByProduct(path)) return false;
    if (++compared > MAX_ENTRIES_COMPARED) return true;
    const file = join(directory, path);
    if (statOf(file)?.isFile()) return !(await isCopy(file, join(checkout.directory, path)));
    for (const { name } of entriesOf(file)) if (await isUnsaved(`${path}/${name}`)) return true;
    return false;
  };
  const found: string[] = [];
  for (const path of ignored) if (await isUnsaved(path)) found.push(path);
  return found;
}
