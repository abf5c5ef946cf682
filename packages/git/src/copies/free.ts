import { renameSync } from "node:fs";
import { join } from "node:path";
import { changesIn, inspectorOf } from "./changes.ts";
import { type CopyPlace, readManifest } from "./manifest.ts";
import { holds } from "./paths.ts";
import { copiesOf, discard, hasOriginal, readRecord } from "./record.ts";

/**
 * Deletes the copies that the run did not change and that can be made again, which the next `Copier` does.
 * Nothing may be running in the workspace, nor copying into it.
 */
export async function freeCopies(place: CopyPlace): Promise<void> {
  const manifest = readManifest(place.records);
  const inspector = inspectorOf(place, manifest);
  for (const copy of copiesOf(place, manifest)) {
    const record = readRecord(copy);
    if (record) {
      if (!holds(copy.root, copy.path) || !hasOriginal(copy)) continue;
      if ((await changesIn(copy, record, inspector)).length > 0) continue;
      renameSync(copy.to, join(copy.directory, record.staging));
    }
    await discard(copy);
  }
}
