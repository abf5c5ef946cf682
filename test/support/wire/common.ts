// What the formats share. Each of the other modules here exports one object:
//   name, path        what it is called, and the URLs that it answers (a group in `path` is the model)
//   hasKey, badKey    whether a request carries the key, and the error if it does not
//   read              a request's body, in terms common to all formats
//   violationIn       the first rule that a request's history breaks
//   errorBody         the body of an HTTP error
//   tooLong, outOfQuota   a model's errors, as { status, message, ...the format's own fields }
//   reply             the writer of one streamed reply
// The last, and `violationIn`, are given `issued`: what this server has sent so far in that format.

export const newIssued = () => ({
  /** Signatures and encrypted reasoning, each with what it vouches for. */
  signatures: new Map(),
  /** The ids of calls and items, each with the reasoning that must come back with it. */
  reasoningOf: new Map(),
});

// A stored home holds ids that an earlier process issued, and none may be used twice.
let count = Date.now();
export const newId = (prefix) => `${prefix}_${++count}`;

export const hasBearer = ({ headers }, key) => headers.authorization === `Bearer ${key}`;

/** The texts in a content that is a string or a list of parts. */
export const textsOf = (content) =>
  typeof content === "string" ? [content] : (content ?? []).flatMap(({ text }) => text ?? []);

export const isObject = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export function unpaired(calls, results) {
  const answered = new Set(results);
  if (calls.length === results.length && calls.every((id) => answered.has(id))) return undefined;
  return `tool calls [${calls}] are followed by results [${results}]`;
}

export function badIdIn(ids, form) {
  const seen = new Set();
  for (const id of ids) {
    if (typeof id !== "string" || !form.test(id)) return `the call id ${JSON.stringify(id)} does not match ${form}`;
    if (seen.has(id)) return `the call id ${id} is used twice`;
    seen.add(id);
  }
  return undefined;
}

export function firstIn(list, check) {
  for (const [index, element] of list.entries()) {
    const violation = check(element, index);
    if (violation) return violation;
  }
  return undefined;
}
