import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Repo } from "../repo.ts";
import type { Workspace } from "../workspace/workspace.ts";

/** The user's repository, with its refs and settings, reading the run's objects too. New objects go to the run's store. */
export async function withStore({ checkout, store }: Workspace): Promise<Repo> {
  if (!existsSync(store)) return checkout;
  const own = resolve(checkout.directory, await checkout.text(["rev-parse", "--git-path", "objects"]));
  // Unquoted, a colon would separate two paths.
  const quoted = `"${own.replace(/["\\]/g, "\\$&")}"`;
  return checkout.using({ GIT_OBJECT_DIRECTORY: store, GIT_ALTERNATE_OBJECT_DIRECTORIES: quoted });
}
