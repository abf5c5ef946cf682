export type Style = "bold" | "dim" | "red" | "green" | "yellow" | "cyan" | "magenta" | "inverse";
/** Text, and how a terminal or a page is to stress it. */
export type Span = [text: string, style?: Style];
