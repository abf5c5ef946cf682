import type { GraphEdge, GraphIndex, GraphNode } from "@fabro/protocol";

const HANDLES_FAILURE = /outcome\s*(?:==?\s*["']?fail|!=\s*["']?succe)/;

/** Walks all branches in step, and stops at the first node that every one of them has reached. */
function firstCommonNode(
  index: GraphIndex,
  fork: GraphNode,
  follows: (edge: GraphEdge) => boolean,
): { id?: string; passed: Set<string> } {
  const targets = [...new Set(index.outgoing(fork.id).map(({ to }) => to))];
  const branches = targets.map((id) => ({ seen: new Set([fork.id, id]), frontier: [id] }));
  const arrivals = new Map(targets.map((id) => [id, 1]));
  for (let common: string[] = []; branches.some(({ frontier }) => frontier.length > 0); common = []) {
    for (const branch of branches) {
      const next = branch.frontier.flatMap((id) => index.outgoing(id).filter(follows));
      branch.frontier = next.map(({ to }) => to).filter((id) => !branch.seen.has(id) && branch.seen.add(id));
      for (const id of branch.frontier) {
        arrivals.set(id, (arrivals.get(id) ?? 0) + 1);
        if (arrivals.get(id) === branches.length) common.push(id);
      }
    }
    const rank = (id: string): number =>
      ["parallel.fan_in", undefined, "exit"].indexOf(index.node(id).kind.match(/.*fan_in|exit/)?.[0]);
    const [id] = common.sort().sort((a, b) => rank(a) - rank(b));
    if (id !== undefined) return { id, passed: new Set([fork.id, ...arrivals.keys()]) };
  }
  return { passed: new Set(arrivals.keys()) };
}

/**
 * Where a fan-out's branches meet: the nearest node that all of them reach, preferring paths without failure edges.
 * A later fan-in wins if only these branches feed it, since the stages before it then belong to each branch.
 */
export function joinOf(
  index: GraphIndex,
  fork: GraphNode,
  sourcesOf: (id: string) => readonly string[],
): string | undefined {
  const onSuccess = firstCommonNode(index, fork, ({ attrs }) => !HANDLES_FAILURE.test(attrs.condition ?? ""));
  const { id: common, passed } = onSuccess.id === undefined ? firstCommonNode(index, fork, () => true) : onSuccess;
  if (common === undefined) return undefined;
  const onward = new Set([common]);
  const fanIns: string[] = [];
  for (const id of onward) {
    const { kind } = index.node(id);
    if (kind === "parallel.fan_in") fanIns.push(id);
    else if (kind !== "parallel") for (const { to } of index.outgoing(id)) onward.add(to);
  }
  const isOurs = (fanIn: string): boolean => sourcesOf(fanIn).every((id) => passed.has(id) || onward.has(id));
  return fanIns.find(isOurs) ?? common;
}
