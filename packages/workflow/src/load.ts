import { basename, dirname, extname, resolve } from "node:path";
import type { Graph } from "@fabro/protocol/spec";
import { compile } from "./compile.ts";
import { type Diagnostic, Diagnostics } from "./diagnostics.ts";
import { flatten } from "./dot/flatten.ts";
import { parseDot } from "./dot/parser.ts";
import { checkRules } from "./rules.ts";
import { readSource, type Source } from "./source.ts";

export interface LoadedWorkflow {
  /** Fit to run only if `valid`. */
  graph: Graph;
  slug: string;
  text: string;
  valid: boolean;
  diagnostics: Diagnostic[];
}

function slugOf(path: string): string {
  const stem = basename(path, extname(path));
  return stem === "workflow" ? basename(dirname(resolve(path))) : stem;
}

export function workflowFromSource(source: Source): LoadedWorkflow {
  const diagnostics = new Diagnostics();
  const slug = slugOf(source.path);
  const draft = flatten(parseDot(source, diagnostics), diagnostics);
  const isWhole = diagnostics.errorCount === 0;
  const graph = compile(draft, slug, diagnostics);
  checkRules(graph, draft, isWhole, diagnostics);
  return { graph, slug, text: source.text, valid: diagnostics.errorCount === 0, diagnostics: diagnostics.list() };
}

export function loadWorkflow(path: string): LoadedWorkflow {
  return workflowFromSource(readSource(path));
}
