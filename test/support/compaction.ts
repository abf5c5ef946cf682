export const asksForSummary = ({ system }) => system.startsWith("You write the summary");

/** How often a request holds `text`. */
export const countIn = ({ raw }, text) => raw.split(text).length - 1;
