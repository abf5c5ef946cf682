// The files of a diff in one scrolling list, of which only what is in view is drawn. The library is large, so this loads late.
import type { FileDiff, LineComment } from "@fabro/protocol";
import {
  type CodeViewDiffItem,
  type FileDiffMetadata,
  getFiletypeFromFileName,
  processFile,
  type SelectionSide,
} from "@pierre/diffs";
import { CodeView, type CodeViewHandle, type CodeViewReactOptions } from "@pierre/diffs/react";
import { type ReactNode, type Ref, useImperativeHandle, useMemo, useRef } from "react";
import { LineCounts, Path } from "../ui/parts.tsx";
import { describeFile } from "./describe-file.ts";
import HIGHLIGHTING from "./highlighting.json" with { type: "json" };
import { firstChangeOf, pathOn, quoteOf, type Range, rangeBetween, type Side } from "./lines.ts";

/** Highlighting runs on the page's own thread, and more would stall it. */
const MAX_HIGHLIGHTED_LENGTH = 100_000;

const OPTIONS: CodeViewReactOptions<LineComment, undefined> = {
  // The page's policy forbids WebAssembly, which the other highlighters need.
  preferredHighlighter: "shiki-js",
  theme: HIGHLIGHTING.themes,
  overflow: "wrap",
  diffIndicators: "classic",
  hunkSeparators: "line-info-basic",
  enableLineSelection: true,
  stickyHeaders: true,
  itemMetrics: { diffHeaderHeight: 52 },
  layout: { paddingTop: 0, paddingBottom: 16, gap: 8 },
};

const sideOf = (side: SelectionSide | undefined): Side => (side === "deletions" ? "old" : "new");

function parsed({ path, hunks, old_mode, new_mode }: FileDiff): FileDiffMetadata {
  const grammars: Record<string, string | undefined> = HIGHLIGHTING.languages;
  const grammar = grammars[getFiletypeFromFileName(path.slice(path.lastIndexOf("/") + 1))];
  return {
    ...(processFile(`--- file\n+++ file\n${hunks}`) as FileDiffMetadata),
    name: path,
    type: old_mode && new_mode ? "change" : old_mode ? "deleted" : "new",
    lang: grammar && hunks.length <= MAX_HIGHLIGHTED_LENGTH ? grammar : "text",
  };
}

/** A comment is drawn only while its lines are as they were. The composer lists it either way. */
function commentsOn(file: FileDiff, comments: readonly LineComment[]): LineComment[] {
  return comments.filter(
    ({ path, side = "new", line, end_line = line, quote }) =>
      path === pathOn(file, side) && quoteOf(file, { side, line, end_line }) === quote,
  );
}

type Item = CodeViewDiffItem<LineComment>;

/** Keeps the item of a file that has not changed, so that it is not parsed or drawn again. */
function useItems(files: readonly FileDiff[], comments: readonly LineComment[]): Item[] {
  const last = useRef({ version: 0, items: new Map<string, { item: Item; hunks: string; facts: string }>() });
  return useMemo(() => {
    const [version, items] = [
      last.current.version + 1,
      new Map<string, { item: Item; hunks: string; facts: string }>(),
    ];
    for (const file of files) {
      // A step can change a file twice.
      let id = file.path;
      while (items.has(id)) id += "/";
      const [known, own] = [last.current.items.get(id), commentsOn(file, comments)];
      const facts = JSON.stringify([describeFile(file), file.additions, file.deletions, own]);
      const isSame = known?.hunks === file.hunks;
      const annotations = own.map((comment) => ({
        side: comment.side === "old" ? ("deletions" as const) : ("additions" as const),
        lineNumber: comment.end_line ?? comment.line,
        metadata: comment,
      }));
      const item: Item =
        isSame && known.facts === facts
          ? known.item
          : { id, type: "diff", fileDiff: isSame ? known.item.fileDiff : parsed(file), annotations, version };
      items.set(id, { item, hunks: file.hunks, facts });
    }
    last.current = { version, items };
    return [...items.values()].map(({ item }) => item);
  }, [files, comments]);
}

export interface DiffHandle {
  scrollTo(index: number): void;
  clearSelection(): void;
}

interface Props {
  ref: Ref<DiffHandle>;
  files: FileDiff[];
  comments: LineComment[];
  isSplit: boolean;
  onSelect(file: FileDiff, range: Range, typed?: LineComment): void;
}

export default function DiffView({ ref, files, comments, isSplit, onSelect }: Props): ReactNode {
  const view = useRef<CodeViewHandle<LineComment, undefined>>(null);
  const items = useItems(files, comments);
  const fileOf = (id: string): FileDiff | undefined => files[items.findIndex((item) => item.id === id)];
  const latest = useRef({ fileOf, onSelect });
  latest.current = { fileOf, onSelect };
  useImperativeHandle(ref, () => ({
    scrollTo: (index) => view.current?.scrollTo({ type: "item", id: items[index]?.id ?? "", align: "start" }),
    clearSelection: () => view.current?.clearSelectedLines(),
  }));
  const options = useMemo(
    (): typeof OPTIONS => ({
      ...OPTIONS,
      diffStyle: isSplit ? "split" : "unified",
      onLineSelectionEnd(range, { item }) {
        const file = latest.current.fileOf(item.id);
        if (!file || !range) return;
        const { side, start, endSide = side, end } = range;
        latest.current.onSelect(file, rangeBetween(file, [sideOf(side), start], [sideOf(endSide), end]));
      },
    }),
    [isSplit],
  );

  const header = ({ id }: { id: string }): ReactNode => {
    const file = fileOf(id);
    if (!file) return null;
    const facts = describeFile(file).join(" · ");
    return (
      <div className="file-header">
        <Path path={file.path} />
        <p className="facts" title={facts}>
          {file.additions + file.deletions > 0 && <LineCounts {...file} />} {facts}
        </p>
        {file.hunks !== "" && (
          <button
            type="button"
            className="quiet"
            aria-label={`Comment on ${file.path}`}
            onClick={() => onSelect(file, firstChangeOf(file))}
          >
            Comment
          </button>
        )}
      </div>
    );
  };
  return (
    <CodeView
      ref={view}
      className="diff-view"
      // Keyboard users scroll it with the arrow keys.
      containerRef={(frame) => void (frame && Object.assign(frame, { tabIndex: 0, role: "group", ariaLabel: "Diff" }))}
      items={items}
      options={options}
      renderCustomHeader={header}
      renderAnnotation={({ metadata: comment }, _file, { id }) => {
        const [file, { side = "new", line, end_line = line }] = [fileOf(id), comment];
        return (
          <div className="bar line-comment">
            <p className="verbatim">{comment.text}</p>
            <button
              type="button"
              className="quiet end"
              onClick={() => file && onSelect(file, { side, line, end_line }, comment)}
            >
              Edit
            </button>
          </div>
        );
      }}
    />
  );
}
