import { type ClipboardEvent, type DragEvent, type ReactNode, useRef, useState } from "react";
import { useLoaded } from "../data/requests.ts";
import { dataUrlOf, type KeptImage } from "./files.ts";

export interface Attaching {
  /** For the element that files can be pasted into or dropped on. */
  target: { onPaste(event: ClipboardEvent): void; onDrop(event: DragEvent): void };
  add(files: Iterable<File>): void;
  /** Resolves once the files so far are in the draft, so that sending at once leaves none behind. */
  settled(): Promise<void>;
  problem: string | undefined;
  setProblem(problem: string | undefined): void;
}

/** Calls `attach` for one file at a time. It may resolve with a warning. */
export function useAttaching(attach: (file: File) => Promise<string | undefined>): Attaching {
  const queue = useRef(Promise.resolve());
  const [problem, setProblem] = useState<string>();
  const add = (given: Iterable<File>): void => {
    const files = [...given];
    queue.current = queue.current.then(async () => {
      const problems: (string | undefined)[] = [];
      for (const file of files) problems.push(await attach(file).catch(({ message }: Error) => message));
      setProblem(problems.filter(Boolean).join("\n") || undefined);
    });
  };
  const onPaste = (event: ClipboardEvent): void => {
    const { files, types } = event.clipboardData;
    // An office program puts a picture of the copied text beside the text.
    if (files.length === 0 || (types.includes("text/plain") && types.includes("text/html"))) return;
    event.preventDefault();
    add(files);
  };
  const onDrop = ({ dataTransfer }: DragEvent): void => add(dataTransfer.files);
  return { target: { onPaste, onDrop }, add, settled: () => queue.current, problem, setProblem };
}

export function AttachButton({ attaching }: { attaching: Attaching }): ReactNode {
  const picker = useRef<HTMLInputElement>(null);
  return (
    <>
      <button type="button" title="You can also paste or drop files" onClick={() => picker.current?.click()}>
        Attach
      </button>
      <input
        ref={picker}
        type="file"
        multiple
        hidden
        onChange={({ target }) => {
          attaching.add(target.files ?? []);
          target.value = "";
        }}
      />
    </>
  );
}

/** Something that goes along with the text. */
export function Chip({
  name,
  onRemove,
  children,
}: {
  name: string;
  onRemove(): void;
  children?: ReactNode;
}): ReactNode {
  return (
    <li className="chip">
      {children ?? <span>{name}</span>}
      <button type="button" className="quiet" aria-label={`Remove ${name}`} onClick={onRemove}>
        ×
      </button>
    </li>
  );
}

export function ImageChip({ image, onRemove }: { image: KeptImage; onRemove(): void }): ReactNode {
  const { value: url } = useLoaded(() => dataUrlOf(image), image.key);
  return (
    <Chip name={image.name} onRemove={onRemove}>
      {url && <img src={url} alt="" />}
      <span>{image.name}</span>
    </Chip>
  );
}
