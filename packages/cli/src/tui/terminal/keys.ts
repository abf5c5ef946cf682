import { emitKeypressEvents, type Interface, type Key as Keypress } from "node:readline";

/** `text` for what is typed, `paste`, or a key such as `return`, `up`, `ctrl+x`, `meta+b` or `shift+tab`. */
export interface Key {
  name: string;
  text: string;
  /** The same key was pressed just before: it is held down, or was hit twice. */
  isRepeat?: boolean;
}

/** How long a lone Escape waits to see whether it begins a sequence, which a network can split. */
const ESCAPE_WAIT_MS = process.env.SSH_CONNECTION ? 500 : 120;
/** A paste whose end marker was lost must not swallow every later key. */
const PASTE_SILENCE_MS = 1000;
/** Terminals do not report held keys. This is longer than the usual delay before a key starts to repeat. */
const REPEAT_MS = 700;

function keyOf({ name = "", sequence = "", ctrl, meta, shift }: Keypress): Key {
  if (/^\P{Cc}+$/u.test(sequence)) return { name: "text", text: sequence };
  if (name === "escape") return { name, text: "" };
  return { name: `${ctrl ? "ctrl+" : ""}${meta ? "meta+" : ""}${shift ? "shift+" : ""}${name}`, text: "" };
}

const isTyped = ({ sequence = "" }: Keypress): boolean => /^[\P{Cc}\r\n\t]+$/u.test(sequence);

/** Without bracketed paste, the only sign of a paste is several lines arriving in one read. */
function isBarePaste(presses: readonly Keypress[]): boolean {
  return presses.every(isTyped) && /[\r\n]\s*\S/.test(presses.map(({ sequence }) => sequence).join(""));
}

/** Reads stdin until the returned function is called. A paste is one key, whatever is in it. */
export function readKeys(listener: (key: Key) => void): () => void {
  let last = { name: "", at: 0 };
  let presses: Keypress[] = [];
  let pasted: string | undefined;
  let silence: NodeJS.Timeout | undefined;

  function onKey(key: Key): void {
    const at = performance.now();
    const isRepeat = key.text === "" && key.name === last.name && at - last.at < REPEAT_MS;
    last = { name: key.name, at };
    listener({ ...key, isRepeat });
  }

  function endPaste(): void {
    const text = pasted;
    pasted = undefined;
    if (text !== undefined) onKey({ name: "paste", text });
  }

  function takeRead(): void {
    const read = presses;
    presses = [];
    clearTimeout(silence);
    if (pasted === undefined && isBarePaste(read))
      return onKey({ name: "paste", text: read.map(({ sequence }) => sequence).join("") });
    for (const press of read) {
      if (press.name === "paste-end") endPaste();
      else if (pasted !== undefined) pasted += press.sequence;
      else if (press.name === "paste-start") pasted = "";
      else onKey(keyOf(press));
    }
    if (pasted !== undefined) silence = setTimeout(endPaste, PASTE_SILENCE_MS).unref();
  }

  function onKeypress(_text: string | undefined, press: Keypress): void {
    if (presses.push(press) === 1) queueMicrotask(takeRead);
  }

  emitKeypressEvents(process.stdin, { escapeCodeTimeout: ESCAPE_WAIT_MS } as unknown as Interface);
  process.stdin.on("keypress", onKeypress).resume();
  return () => void process.stdin.off("keypress", onKeypress).pause();
}
