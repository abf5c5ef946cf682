import { HOLE } from "./shell-scan.ts";

/** A comment, a string with its prefix and its quotes captured, or a bare hole. */
const TOKEN = /#[^\n]*|(\b[A-Za-z]{1,2})?(?:("""|''')(?:\\.|[^\\])*?\2|(["'])(?:\\.|[^\\\n])*?\3)|\0/gs;

function escaped(value: string): string {
  return value.replace(
    /[^\w ./:@,=+\u0080-\uffff-]/g,
    (character) => `\\x${character.charCodeAt(0).toString(16).padStart(2, "0")}`,
  );
}

export function fillPython(script: string, values: readonly string[]): string {
  const left = [...values];
  const next = (): string => left.shift() ?? "";
  return script.replace(TOKEN, (token, letters = "", triple?: string, single?: string) => {
    const quote = triple ?? single;
    if (token === HOLE) {
      const value = next();
      return /^-?\d+(\.\d+)?$/.test(value) ? value : `"${escaped(value)}"`;
    }
    if (quote === undefined || !/^(?:r[bft]?|[bft]r)$/i.test(letters)) {
      // A lone backslash would make an escape of the value's first character.
      return token.replace(/(\\*)\0/g, (_, run: string) => run + "\\".repeat(run.length % 2) + escaped(next()));
    }
    // A raw string has no escapes, so the value goes between two halves of it, with any ending that the first cannot have.
    const opening = letters + quote;
    const between = (_: string, ending: string): string =>
      `${quote} ${/b/i.test(letters) ? "b" : ""}"${escaped(ending + next())}" ${opening}`;
    return opening + token.slice(opening.length).replace(/([\\'"]*)\0/g, between);
  });
}
