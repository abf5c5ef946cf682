// GitHub acts on text: it notifies whoever is named, closes issues and fetches images. A model's text must do none of that.

/** Invisible, and ends a mention or a tag. */
const BREAK = "\u200b";
const ISSUE = String.raw`[\s:*_~[(<]*(?:[\w.-]+/[\w.-]+)?(?:\\?#\d|GH-\d|https?://\S+/(?:issues|pull)/\d)`;
const CLOSING = new RegExp(`(?<![a-z0-9])(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)(?=${ISSUE})`, "gi");

/** It reads the same, except that "fixes #12" becomes "see #12". */
export function inertOnGitHub(text: string): string {
  return text
    .replace(/&(?=#\w+;|(?:commat|num);)/gi, `&${BREAK}`)
    .replace(/(?<![a-z0-9])@(?=[a-z0-9])/gi, `@${BREAK}`)
    .replace(/!(?=\[)/g, `!${BREAK}`)
    .replace(/<(?=\/?(?:img|image|picture|source|video|details)\b|!--\s*\/?fabro)/gi, `<${BREAK}`)
    .replace(CLOSING, (word) => (/^[A-Z]/.test(word) ? "See" : "see"));
}
