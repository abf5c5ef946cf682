import assert from "node:assert/strict";
import { test } from "node:test";
import fc from "fast-check";
import stringWidth from "string-width";
import { Editor } from "../tui/terminal/editor.ts";
import { clip, paragraph, piecesOf } from "./cells.ts";

const text = fc.string({
  unit: fc.constantFrom("a", "word", " ", "é", "e\u0301", "語", "🙂", "👍🏽", "👩‍👩‍👧", "🇯🇵", "❤️"),
  size: "medium",
});
const width = fc.integer({ min: 4, max: 40 });
const textOf = (row) => row.map(([part]) => part).join("");
const check = (property) => fc.assert(property, { seed: 7, numRuns: 200 });

test("wrapping loses nothing and clipping little, and no row is too wide", () => {
  check(
    fc.property(text, width, (line, columns) => {
      assert.equal(piecesOf(line, columns).join(""), line);
      for (const row of paragraph(["> "], [line], columns)) assert.ok(stringWidth(textOf(row)) <= columns);
      const whole = `${line}|${line}`;
      const clipped = textOf(clip([[line], ["|"], [line]], columns));
      if (stringWidth(whole) <= columns) assert.equal(clipped, whole);
      else assert.ok([columns - 1, columns].includes(stringWidth(clipped)) && whole.startsWith(clipped.slice(0, -1)));
    }),
  );
});

test("whatever is pressed, the editor splits no character and shows one cursor", () => {
  const names =
    "left right up down home end backspace delete enter ctrl+w ctrl+u ctrl+k ctrl+y meta+b meta+f meta+d".split(" ");
  const key = fc.oneof(
    text.map((typed) => ({ name: "paste", text: typed })),
    fc.constantFrom(...names).map((name) => ({ name, text: "" })),
  );
  check(
    fc.property(fc.array(key, { size: "medium", maxLength: 30 }), width, (keys, columns) => {
      const editor = new Editor();
      for (const pressed of keys) {
        editor.press(pressed);
        const rows = editor.rows(columns, 3, true);
        assert.ok(editor.text.isWellFormed() && !/(?<!👩)\u200d/u.test(editor.text));
        assert.equal(rows.flat().filter(([, style]) => style === "inverse").length, 1);
        for (const row of rows) assert.ok(stringWidth(textOf(row)) <= columns);
      }
    }),
  );
});
