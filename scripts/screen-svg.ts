// Draws what `tmux capture-pane -e` prints as an SVG, with every run of characters in its own cells.
import { clustersOf, widthOf } from "../packages/cli/src/views/cells.ts";

/** The eight colours are black, red, green, yellow, blue, magenta, cyan and white. */
export const THEMES = {
  dark: {
    back: "#16181d",
    fore: "#d7dae0",
    colours: "#3f4451 #f07178 #8cd182 #e5c07b #61afef #d28be8 #56c2d0 #d7dae0",
  },
  light: {
    back: "#ffffff",
    fore: "#24292f",
    colours: "#000000 #cd3131 #107c10 #949800 #0451a5 #bc05bc #0598bc #555555",
  },
};
type Theme = (typeof THEMES)["dark"];

const [CELL_WIDTH, CELL_HEIGHT, MARGIN] = [8.4, 18, 16];
const FONT = "ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace";

interface Pen {
  bold?: boolean;
  dim?: boolean;
  inverse?: boolean;
  colour?: number;
}

function changed(pen: Pen, code: number): Pen {
  if (code >= 30 && code <= 37) return { ...pen, colour: code - 30 };
  const changes: Record<number, Pen> = {
    1: { bold: true },
    2: { dim: true },
    7: { inverse: true },
    22: { bold: false, dim: false },
    27: { inverse: false },
    39: { colour: undefined },
  };
  return code === 0 ? {} : { ...pen, ...changes[code] };
}

function draw(text: string, column: number, row: number, pen: Pen, theme: Theme): string {
  const xOf = (at: number): string => (MARGIN + at * CELL_WIDTH).toFixed(1);
  const y = MARGIN + row * CELL_HEIGHT;
  const ink = theme.colours.split(" ")[pen.colour ?? -1] ?? theme.fore;
  const box = `<rect x="${xOf(column)}" y="${y}" width="${(widthOf(text) * CELL_WIDTH).toFixed(1)}" height="${CELL_HEIGHT}" fill="${ink}"/>`;
  const look = `fill="${pen.inverse ? theme.back : ink}"${pen.bold ? ' font-weight="bold"' : ""}${pen.dim ? ' opacity="0.6"' : ""}`;
  let at = column;
  // A symbol may come from another font, and SVG folds spaces, so each part gets a place of its own.
  const parts = (text.match(/[!-~]+(?: [!-~]+)*|─+| +|[^ -~─]+/g) ?? []).flatMap((part) =>
    /^[ -~─]/.test(part) ? part : clustersOf(part),
  );
  const texts = parts.map((part) => {
    const start = at;
    at += widthOf(part);
    const escaped = part.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
    const length = ((at - start) * CELL_WIDTH).toFixed(1);
    return part.trim() && `<text x="${xOf(start)}" y="${y + 13.5}" textLength="${length}" ${look}>${escaped}</text>`;
  });
  return (pen.inverse ? box : "") + texts.join("");
}

export function screenSvg(capture: string, columns: number, theme: Theme): string {
  let pen: Pen = {};
  const rows = capture
    .replace(/\n$/, "")
    .split("\n")
    .map((line, row) => {
      let column = 0;
      return line
        .split("\x1b")
        .map((piece, index) => {
          const [, codes, text = piece] = (index > 0 && /^\[([\d;]*)m(.*)$/.exec(piece)) || [];
          if (codes !== undefined) pen = codes.split(";").map(Number).reduce(changed, pen);
          column += widthOf(text);
          return text && draw(text, column - widthOf(text), row, pen, theme);
        })
        .join("");
    });
  const size = `width="${Math.ceil(columns * CELL_WIDTH) + 2 * MARGIN}" height="${rows.length * CELL_HEIGHT + 2 * MARGIN}"`;
  const viewBox = size.replace(/width="(\d+)" height="(\d+)"/, 'viewBox="0 0 $1 $2"');
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" ${size} ${viewBox} font-family="${FONT}" font-size="14">`,
    "<title>fabro in a terminal</title>",
    `<rect ${size} rx="8" fill="${theme.back}"/>`,
    ...rows.filter(Boolean),
    "</svg>\n",
  ].join("\n");
}
