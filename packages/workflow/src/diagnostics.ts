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

/** A source location, and the node or edge that it belongs to. */
export interface Subject extends Place {
  node_id?: string;
  edge?: [from: string, to: string];
}

const MAX_CONTEXT_COLUMNS = 100;

/** Masks URLs in settings files, since one may be a webhook's secret. Keeps the length, so that columns stay right. */
function withoutUrlPaths(file: string, line: string): string {
  return file.endsWith(".toml") ? line.replace(/(?<=https?:\/\/)[^\s"']+/g, (rest) => "*".repeat(rest.length)) : line;
}

export class Diagnostics {
  readonly #found = new Map<string, Diagnostic>();
  /** Names that templates use but nothing defines. */
  readonly undefinedNames = new Set<string>();
  errorCount = 0;
  /** Set when a size or nesting limit is exceeded, after which no more files are read. */
  hitLimit = false;

  error(rule: string, at: Subject, message: string, fix: string): void {
    this.add("error", rule, at, message, fix);
  }

  warn(rule: string, at: Subject, message: string, fix: string): void {
    this.add("warning", rule, at, message, fix);
  }

  add(severity: Diagnostic["severity"], rule: string, at: Subject, message: string, fix: string): void {
    // Deduplicate: a bad default is reported for every node that inherits it.
    const key = `${at.source.path}:${at.offset}:${message}`;
    if (this.#found.has(key)) return;
    if (severity === "error") this.errorCount++;
    if (rule === "limit") this.hitLimit = true;
    const { line, column, lineText } = at.source.locate(at.offset);
    const shownFrom = Math.max(0, column - MAX_CONTEXT_COLUMNS);
    this.#found.set(key, {
      rule,
      severity,
      message,
      fix,
      file: at.source.path,
      line,
      column,
      source_line: withoutUrlPaths(at.source.path, lineText).slice(shownFrom, column + MAX_CONTEXT_COLUMNS),
      source_column: column - shownFrom,
      node_id: at.node_id,
      edge: at.edge,
    });
  }

  /** Sorted by file, line and column. */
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
