// A tracked link that is absolute, or that leaves the repository, would lead to the wrong place from a workspace.
import { existsSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { dirname, isAbsolute, join, relative, resolve } from "node:path";
import { isInside } from "@fabro/system";
import { statOf } from "../files.ts";
import type { Workspace, WorkspaceState } from "./workspace.ts";

type Links = WorkspaceState["links"];

function targetOf({ files }: Workspace, path: string): string | undefined {
  return files.use(path, (pinned) => (statOf(pinned)?.isSymbolicLink() ? readlinkSync(pinned) : undefined));
}

/** Links into the checkout must point into the workspace, and links that leave it must keep their destination. */
export function linksToRedirect(workspace: Workspace, paths: readonly string[]): Links {
  const { checkout } = workspace.copyPlace();
  const links: Links = {};
  for (const path of paths) {
    const tracked = targetOf(workspace, path);
    if (tracked === undefined) continue;
    const destination = resolve(workspace.checkout.directory, dirname(path), tracked);
    const isInCheckout = isInside(destination, checkout);
    if (!isInCheckout && (isAbsolute(tracked) || !existsSync(destination))) continue;
    const actual = isInCheckout ? join(workspace.top, relative(checkout, destination)) : destination;
    if (actual !== resolve(workspace.directory, dirname(path), tracked)) links[path] = { tracked, actual };
  }
  return links;
}

/** Safe to repeat, as is needed after `git reset --hard` restores a link. */
export function redirectLinks(workspace: Workspace, links: Links): void {
  for (const [path, { tracked, actual }] of Object.entries(links)) {
    if (targetOf(workspace, path) !== tracked) continue;
    workspace.files.use(path, (pinned) => {
      rmSync(pinned);
      symlinkSync(actual, pinned);
    });
  }
}

/** The links that still point where fabro redirected them, and so are not changes made by the run. */
export function redirectedLinks(workspace: Workspace, links: Links): string[] {
  return Object.entries(links).flatMap(([path, { actual }]) => (targetOf(workspace, path) === actual ? path : []));
}
