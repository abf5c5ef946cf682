import { realpathSync } from "node:fs";
import { Catalog } from "@fabro/models";
import { messageOf } from "@fabro/protocol";
import type { Diagnostics, Subject } from "./diagnostics.ts";
import { type DraftGraph, flatten, MAX_NODES } from "./dot/flatten.ts";
import { MAX_NESTING, parseDot } from "./dot/parser.ts";
import { readSource, type Source } from "./source.ts";

const MAX_TOTAL_CHARACTERS = 64 * 1024 * 1024;

/** The state of one load. Imports and child workflows share its limits, so repeated includes cannot blow up. */
export class Reading {
  readonly diagnostics: Diagnostics;
  readonly catalog: Catalog;
  /** The files that are being read, outermost first. */
  readonly #open: string[] = [];
  #nodes = 0;
  #characters = 0;

  constructor(diagnostics: Diagnostics, catalog = new Catalog({})) {
    this.catalog = catalog;
    this.diagnostics = diagnostics;
  }

  /** `isWhole` is false after a syntax error. */
  draftOf(source: Source): { draft: DraftGraph; isWhole: boolean } {
    const before = this.diagnostics.errorCount;
    const draft = flatten(parseDot(source, this.diagnostics), this.diagnostics);
    this.#nodes += Math.max(1, draft.nodes.size);
    this.#characters += source.text.length;
    if (!this.diagnostics.hitLimit && (this.#nodes > MAX_NODES || this.#characters > MAX_TOTAL_CHARACTERS)) {
      const message = `With its imports and children, the workflow has more than ${MAX_NODES} nodes or 64 MiB.`;
      this.diagnostics.error("limit", draft.at, message, "Split it into smaller workflows.");
    }
    return { draft, isWhole: this.diagnostics.errorCount === before };
  }

  /** Runs `work` one nesting level deeper. Reports a cycle if `identity` is already being read. */
  within<Result>(identity: string, at: Subject, rule: string, work: () => Result): Result | undefined {
    if (this.diagnostics.hitLimit) return undefined;
    if (this.#open.includes(identity)) {
      this.diagnostics.error(
        rule,
        at,
        `${identity} includes itself, in a cycle.`,
        "To make a loop, use an edge back to an earlier node instead.",
      );
      return undefined;
    }
    if (this.#open.length > MAX_NESTING) {
      this.diagnostics.error(
        "limit",
        at,
        `Imports and child workflows nest more than ${MAX_NESTING} deep.`,
        "Flatten them.",
      );
      return undefined;
    }
    this.#open.push(identity);
    try {
      return work();
    } finally {
      this.#open.pop();
    }
  }

  /** Like `within`, for a file. An unreadable file is reported under `rule`. */
  withinFile<Result>(path: string, at: Subject, rule: string, work: (source: Source) => Result): Result | undefined {
    if (this.diagnostics.hitLimit) return undefined;
    let source: Source;
    try {
      source = readSource(path, at.source);
    } catch (error) {
      this.diagnostics.error(rule, at, messageOf(error), "The path is relative to the file that names it.");
      return undefined;
    }
    return this.within(realpathSync(path), at, rule, () => work(source));
  }
}
