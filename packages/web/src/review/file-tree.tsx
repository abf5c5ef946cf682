import type { FileDiff } from "@fabro/protocol";
import { memo, type ReactNode } from "react";
import { Collapsible, Path, useMore } from "../ui/parts.tsx";
import { useIsWide } from "../ui/screen-size.ts";
import { letterOf } from "./describe-file.ts";

/** With more files, directories start closed, so that the tree gives an overview. */
const MAX_OPEN_FILES = 60;

interface Item {
  file: FileDiff;
  index: number;
}

interface LevelProps {
  items: Item[];
  /** How much of each path the levels above have shown. */
  skip: number;
  isOpen: boolean;
  onPick(index: number): void;
}

/** As the tree lists them: in each directory, the directories come before the files. */
export function inTreeOrder(files: readonly FileDiff[]): FileDiff[] {
  const keyOf = ({ path }: FileDiff): string => path.replace(/[^/]+\//g, "0$&").replace(/[^/]+$/, "1$&");
  return files.toSorted((a, b) => Number(keyOf(a) > keyOf(b)) - Number(keyOf(a) < keyOf(b)));
}

/** Directories that hold nothing but one another share a row. */
function sharedDirectory(items: readonly Item[], skip: number): string {
  let shared = (items[0]?.file.path ?? "").slice(skip).replace(/[^/]*$/, "");
  while (!items.every(({ file }) => file.path.startsWith(shared, skip))) shared = shared.replace(/[^/]*\/$/, "");
  return shared;
}

function Level({ items, skip, isOpen, onPick }: LevelProps): ReactNode {
  const directories = new Map<string, Item[]>();
  const files: Item[] = [];
  for (const item of items) {
    const name = /^[^/]*\//.exec(item.file.path.slice(skip))?.[0];
    if (name === undefined) files.push(item);
    else directories.get(name)?.push(item) ?? directories.set(name, [item]);
  }
  const [count, more] = useMore(files.length, 100, "more files");
  return (
    <ul>
      {[...directories.values()].map((inner) => {
        const name = sharedDirectory(inner, skip);
        return (
          <li key={name}>
            <Collapsible summary={<Path path={name.slice(0, -1)} />} isOpen={isOpen || directories.size === 1}>
              {() => <Level items={inner} skip={skip + name.length} isOpen={isOpen} onPick={onPick} />}
            </Collapsible>
          </li>
        );
      })}
      {files.slice(0, count).map(({ file, index }) => {
        const [letter, word, tone] = letterOf(file);
        return (
          <li key={index}>
            <button type="button" title={file.path} onClick={() => onPick(index)}>
              <span role="img" aria-label={word} className={`mark tone-${tone}`}>
                {letter}
              </span>
              <span>{file.path.slice(skip)}</span>
            </button>
          </li>
        );
      })}
      {more && <li>{more}</li>}
    </ul>
  );
}

export const FileTree = memo(function FileTree({
  files,
  onPick,
}: {
  files: FileDiff[];
  onPick(index: number): void;
}): ReactNode {
  const isWide = useIsWide();
  const items = files.map((file, index) => ({ file, index }));
  return (
    <nav className="file-tree" aria-label="Changed files">
      <Collapsible key={String(isWide)} summary="Files" isOpen={isWide}>
        {() => <Level items={items} skip={0} isOpen={files.length <= MAX_OPEN_FILES} onPick={onPick} />}
      </Collapsible>
    </nav>
  );
});
