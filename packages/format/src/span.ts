export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan" | "magenta" | "inverse";
/** Text, and the style in which a terminal or a page shows it. */
export type Span = [text: string, style?: Style];
