import { join, normalize, resolve } from "node:path";
import { isInside, realPathOf } from "@fabro/system";
import type { CopyPlace, Manifest } from "./manifest.ts";

/** Maps paths at or below `from` to the same place below `to`. Where several apply, the longest `from` wins. */
export interface Move {
  from: string;
  to: string;
}

export function movesOf(place: CopyPlace, { outside }: Pick<Manifest, "outside">): Move[] {
  const move = (from: string, to: string): Move[] => [resolve(from), realPathOf(from)].map((from) => ({ from, to }));
  const stay = (path: string): Move[] => [path, realPathOf(path)].map((from) => ({ from, to: from }));
  return [
    // The workspace may lie inside the checkout, and a path that already points into it must not be mapped again.
    ...stay(place.target),
    ...stay(place.outside),
    ...move(place.checkout, place.target),
    ...move(place.source, place.target),
    ...outside.flatMap(({ name, aliases }) => aliases.map((from) => ({ from, to: join(place.outside, name) }))),
  ];
}

export function longestFirst(moves: readonly Move[]): Move[] {
  return moves.toSorted((a, b) => b.from.length - a.from.length);
}

/** Maps an absolute path as written, or else by its real path. Unchanged if no move applies. */
export function movePath(moves: readonly Move[], path: string): string {
  const apply = (spelling: string): string | undefined => {
    const [move] = longestFirst(moves.filter(({ from }) => isInside(spelling, from)));
    return move && move.to + spelling.slice(move.from.length);
  };
  return apply(normalize(path)) ?? apply(realPathOf(path)) ?? path;
}
