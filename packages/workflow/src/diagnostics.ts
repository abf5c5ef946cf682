import type { Place } from "./source.ts";

export interface Diagnostic {
  rule: string;
  severity: "error" | "warning";
  message: string;
  fix: string;
  file: string;
  line: number;
  column: number;
  /** The line, or the part of a long one around the column. */
  source_line: string;
  /** Where in `source_line` the column falls, from 1. */
  source_column: number;
  node_id?: string;
  edge?: [from: string, to: string];
}

/** A place, and the node or edge it belongs to. */
export interface Subject extends Place {
  node_id?: string;
  edge?: [from: string, to: string];
}

const SHOWN_EITHER_SIDE = 100;

/** In settings, a URL's path may be a webhook's secret. The length is kept, so that columns still hold. */
function withoutUrlPaths(file: string, line: string): string {
  return file.endsWith(".toml") ? line.replace(/(?<=https?:\/\/)[^\s"']+/g, (rest) => "*".repeat(rest.length)) : line;
}

export class Diagnostics {
  readonly #found = new Map<string, Diagnostic>();
  /** What templates use, and nothing defines. */
  readonly undefinedNames = new Set<string>();
  errorCount = 0;
  /** Once a limit is passed, no more is read. */
  hitLimit = false;

  error(rule: string, at: Subject, message: string, fix: string): void {
    this.add("error", rule, at, message, fix);
  }

  warn(rule: string, at: Subject, message: string, fix: string): void {
    this.add("warning", rule, at, message, fix);
  }

  add(severity: Diagnostic["severity"], rule: string, at: Subject, message: string, fix: string): void {
    // A bad default is met once for every node that inherits it.
    const key = `${at.source.path}:${at.offset}:${message}`;
    if (this.#found.has(key)) return;
    if (severity === "error") this.errorCount++;
    if (rule === "limit") this.hitLimit = true;
    const { line, column, lineText } = at.source.locate(at.offset);
    const shownFrom = Math.max(0, column - SHOWN_EITHER_SIDE);
    this.#found.set(key, {
      rule,
      severity,
      message,
      fix,
      file: at.source.path,
      line,
      column,
      source_line: withoutUrlPaths(at.source.path, lineText).slice(shownFrom, column + SHOWN_EITHER_SIDE),
      source_column: column - shownFrom,
      node_id: at.node_id,
      edge: at.edge,
    });
  }

  /** In reading order. */
  list(): Diagnostic[] {
    return [...this.#found.values()].sort(
      (a, b) => (a.file === b.file ? 0 : a.file < b.file ? -1 : 1) || a.line - b.line || a.column - b.column,
    );
  }
}

export function formatDiagnostic(diagnostic: Diagnostic): string {
  const { file, line, column, severity, message, rule, source_line, source_column, fix } = diagnostic;
  const indent = source_line.slice(0, source_column - 1).replace(/[^\t]/gu, " ");
  return `${file}:${line}:${column}: ${severity}: ${message} [${rule}]\n  | ${source_line}\n  | ${indent}^\n  fix: ${fix}`;
}
