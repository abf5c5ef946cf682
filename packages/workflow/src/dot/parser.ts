import { excerpt } from "@fabro/protocol";
import type { Diagnostics } from "../diagnostics.ts";
import type { Place, Source } from "../source.ts";
import { Lexer, type Token, type TokenKind } from "./lexer.ts";

export const MAX_NESTING = 32;
const MAX_SYNTAX_ERRORS = 20;

export interface Attribute {
  name: string;
  value: string;
  nameAt: Place;
  valueAt: Place;
  /** An error in its template or file was already reported, so the value is not validated. */
  unresolved?: boolean;
}

export interface NodeMention {
  id: string;
  at: Place;
}

export interface Subgraph {
  name: string | undefined;
  statements: Statement[];
  at: Place;
}

export type Statement =
  | { kind: "graph" | "node" | "edge"; attributes: Attribute[] }
  /** A single link declares nodes or a subgraph. Several links are joined by edges. */
  | { kind: "chain"; links: (NodeMention[] | Subgraph)[]; attributes: Attribute[] };

export interface Digraph extends Subgraph {
  strict: boolean;
}

/** Thrown to unwind to where parsing can resume, after the diagnostic has been recorded. */
const RECOVER = Symbol("recover");
const GIVE_UP = Symbol("give up");

/** Returns what could be parsed. Syntax errors go to `diagnostics`, and parsing resumes after each. */
export function parseDot(source: Source, diagnostics: Diagnostics): Digraph {
  return new Parser(source, diagnostics).parse();
}

class Parser {
  readonly #source: Source;
  readonly #diagnostics: Diagnostics;
  readonly #lexer: Lexer;
  #token: Token;
  #errors = 0;

  constructor(source: Source, diagnostics: Diagnostics) {
    this.#source = source;
    this.#diagnostics = diagnostics;
    this.#lexer = new Lexer(source.text);
    this.#token = this.#lexer.next();
  }

  parse(): Digraph {
    const digraph: Digraph = { name: undefined, strict: false, statements: [], at: this.#here() };
    try {
      digraph.strict = this.#acceptKeyword("strict");
      if (!this.#acceptKeyword("digraph"))
        this.#fail('"digraph"', "A workflow is one directed graph: digraph Name { ... }");
      if (!this.#is("{")) digraph.name = this.#identifier("the graph's name or {", "Write: digraph Name { ... }");
      this.#block(digraph.statements, 0);
      if (!this.#is("end"))
        this.#fail("the end of the file", "A file holds one graph. Look for a } that closes it early.");
    } catch (thrown) {
      if (thrown !== RECOVER && thrown !== GIVE_UP) throw thrown;
    }
    return digraph;
  }

  #block(statements: Statement[], depth: number): void {
    const opening = this.#here();
    if (depth > MAX_NESTING) {
      this.#diagnostics.error("limit", opening, `Subgraphs nest more than ${MAX_NESTING} deep.`, "Flatten them.");
      throw GIVE_UP;
    }
    if (!this.#accept("{")) this.#fail("{", "Put the statements between { and }.");
    while (!this.#accept("}")) {
      if (this.#is("end")) {
        this.#diagnostics.error("syntax", opening, "This { is never closed.", "Add the missing }.");
        throw GIVE_UP;
      }
      if (this.#accept(";")) continue;
      const start = this.#token;
      try {
        statements.push(this.#statement(depth));
      } catch (thrown) {
        if (thrown !== RECOVER) throw thrown;
        if (this.#token === start) this.#advance();
        this.#skipUntil(() => this.#token.startsLine || this.#is(";") || this.#is("}"));
      }
    }
  }

  #statement(depth: number): Statement {
    for (const kind of ["graph", "node", "edge"] as const) {
      if (!this.#acceptKeyword(kind)) continue;
      if (!this.#is("[")) this.#fail(`[ after ${kind}`, `"${kind}" is a keyword. To use it as a node name, quote it.`);
      return { kind, attributes: this.#attributeLists() };
    }
    const first = this.#link(depth);
    const [mention] = Array.isArray(first) && first.length === 1 ? first : [];
    if (mention && this.#accept("=")) return { kind: "graph", attributes: [this.#value(mention.id, mention.at)] };
    const links = [first];
    while (this.#accept("->")) links.push(this.#link(depth));
    if (this.#is("--")) this.#fail("->", "Edges in a workflow have a direction. Write -> in place of --.");
    return { kind: "chain", links, attributes: this.#attributeLists() };
  }

  #link(depth: number): NodeMention[] | Subgraph {
    const at = this.#here();
    if (this.#acceptKeyword("subgraph") || this.#is("{")) {
      const name = this.#is("{")
        ? undefined
        : this.#identifier("the subgraph's name or {", "Write: subgraph name { ... }");
      const subgraph: Subgraph = { name, statements: [], at };
      this.#block(subgraph.statements, depth + 1);
      return subgraph;
    }
    const mentions: NodeMention[] = [];
    do {
      const at = this.#here();
      mentions.push({ id: this.#identifier("a node", "Write a node (name [key=value]) or an edge (a -> b)."), at });
      // Ports only say where an arrow is drawn.
      while (this.#accept(":")) this.#identifier("a port", "Remove the colon, or put the whole name in double quotes.");
    } while (this.#accept(","));
    return mentions;
  }

  #attributeLists(): Attribute[] {
    const attributes: Attribute[] = [];
    while (this.#is("[")) {
      const opening = this.#here();
      this.#advance();
      try {
        this.#attributeList(attributes, opening);
      } catch (thrown) {
        if (thrown !== RECOVER) throw thrown;
        this.#skipUntil(() => this.#is("]") || this.#is("[") || this.#is("}") || this.#is("->"));
        if (this.#is("->")) throw RECOVER;
        this.#accept("]");
      }
    }
    return attributes;
  }

  #attributeList(attributes: Attribute[], opening: Place): void {
    while (!this.#accept("]")) {
      if (this.#accept(",") || this.#accept(";")) continue;
      const { line } = this.#source.locate(opening.offset);
      const fix = `Write key=value, with double quotes around a value of several words, and close the [ of line ${line}.`;
      const nameAt = this.#here();
      const name = this.#identifier("an attribute or ]", fix);
      if (!this.#accept("=")) this.#fail(`= after "${excerpt(name, 40)}"`, fix);
      attributes.push(this.#value(name, nameAt));
    }
  }

  #value(name: string, nameAt: Place): Attribute {
    const valueAt = this.#here();
    const value = this.#identifier(`a value for ${excerpt(name, 40)}`, 'Give it a value, or "" for none.');
    return { name, value, nameAt, valueAt };
  }

  #identifier(expected: string, fix: string): string {
    if (!this.#is("word") && !this.#is("string")) this.#fail(expected, fix);
    const { kind, text } = this.#advance();
    let joined = text;
    while (kind === "string" && this.#accept("+")) {
      if (!this.#is("string")) this.#fail("a quoted string after +", 'Join quoted strings only: "a" + "b".');
      joined += this.#advance().text;
    }
    return joined;
  }

  #fail(expected: string, fix: string): never {
    const { kind, text } = this.#token;
    const found = kind === "end" ? "the end of the file" : `"${excerpt(text, 40)}"`;
    const message = kind === "invalid" ? text : `Expected ${expected}, but found ${found}.`;
    this.#diagnostics.error("syntax", this.#here(), message, this.#token.fix ?? fix);
    throw ++this.#errors < MAX_SYNTAX_ERRORS ? RECOVER : GIVE_UP;
  }

  /** Gives up at the end of the file: errors about unclosed brackets would only repeat the first error. */
  #skipUntil(arrived: () => boolean): void {
    while (!this.#is("end") && !arrived()) this.#advance();
    if (this.#is("end")) throw GIVE_UP;
  }

  #here(): Place {
    return { source: this.#source, offset: this.#token.offset };
  }

  #is(kind: TokenKind): boolean {
    return this.#token.kind === kind;
  }

  #advance(): Token {
    const token = this.#token;
    this.#token = this.#lexer.next();
    return token;
  }

  #accept(kind: TokenKind): boolean {
    const matches = this.#is(kind);
    if (matches) this.#advance();
    return matches;
  }

  #acceptKeyword(keyword: string): boolean {
    return this.#is("word") && this.#token.text.toLowerCase() === keyword && this.#accept("word");
  }
}
