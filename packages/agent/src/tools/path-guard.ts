import { existsSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { entryPathOf, isInside, realPathOf, untilAborted } from "@fabro/system";
import PQueue from "p-queue";
import type { Tool, ToolContext, ToolOutcome } from "./tool.ts";

/** Sub-agents and parallel branches share files, and none may write between another's check and its write. */
const writeQueue = new PQueue({ concurrency: 1 });

/** Wraps a file tool to wait until its paths are copied into the workspace, and to stay out of the user's checkout. */
export function withPathGuard(tool: Tool): Tool {
  const { paths } = tool;
  if (!paths) return tool;
  return {
    ...tool,
    async run(args, context): Promise<ToolOutcome> {
      const given = paths(args).map((path) => resolve(context.cwd, path));
      await waitForCopies(given, context);
      // A link may lead into a directory that is still being copied.
      const targets = given.map(realPathOf).filter((path) => !given.includes(path));
      await waitForCopies(targets, context);
      for (const path of given) await checkOutsideCheckout(path, tool.effect === "write", context);
      if (tool.effect !== "write") return tool.run(args, context);
      return writeQueue.add(() => {
        context.signal.throwIfAborted();
        return tool.run(args, context);
      });
    },
  };
}

async function waitForCopies(paths: readonly string[], { copied, signal }: ToolContext): Promise<void> {
  if (copied && paths.length > 0) await untilAborted(copied(paths), signal);
}

async function checkOutsideCheckout(path: string, isWrite: boolean, context: ToolContext): Promise<void> {
  const { checkout } = context;
  if (!checkout) return;
  const [root, workspace] = [realPathOf(checkout.root), realPathOf(checkout.workspace)];
  const isUsers = (real: string): boolean => isInside(real, root) && !isInside(real, workspace);
  // A link in the checkout is the user's too, wherever it leads.
  const inCheckout = [realPathOf(path), entryPathOf(path)].find(isUsers);
  if (inCheckout === undefined) return isWrite ? checkNoLinkLeaves(path, checkout) : undefined;

  const counterpart = join(checkout.workspace, relative(root, inCheckout));
  await waitForCopies([counterpart], context);
  const leadsBack = isUsers(realPathOf(counterpart));
  // What only the checkout has, such as ignored data, may be read there.
  if (!isWrite && (leadsBack || !existsSync(counterpart))) return;
  const advice = leadsBack
    ? `${counterpart} is only a link to it, so write somewhere else in ${checkout.workspace}.`
    : `Use ${counterpart} instead.`;
  throw new Error(`Refused: ${path} leads into the user's checkout, and this run works in a copy of it. ${advice}`);
}

/** The model takes a path in the workspace for a copy, so it must be told where a link would send the write. */
function checkNoLinkLeaves(path: string, { workspace, runDirectory }: NonNullable<ToolContext["checkout"]>): void {
  const real = realPathOf(path);
  if (!isInside(path, workspace) || isInside(real, realPathOf(runDirectory))) return;
  const cause = `${path} leads through a link to ${real}, which is the user's own file and is outside this run's copy.`;
  throw new Error(`Refused: ${cause} Write to that path itself only if the task asks you to change it.`);
}
