import assert from "node:assert/strict";
import { test } from "node:test";
import { inFormatOf, replaceText } from "./text-format.ts";

const BOM = "\xEF\xBB\xBF";

for (const [name, content, from, to, expected] of [
  ["one CRLF line does not spread", "a\r\nb\nc\n", "b", "b\nnew", "a\r\nb\nnew\nc\n"],
  ["one LF line does not spread", "a\nb\r\nc\r\n", "b", "b\nnew", "a\nb\r\nnew\r\nc\r\n"],
  ["a match may span both endings", "a\nb\r\nc\nd\n", "a\nb\nc\n", "a\nnew\nb\nC\n", "a\nnew\nb\r\nC\nd\n"],
  ["a match may start at a CRLF", "a\r\nb\r\n", "\nb", "", "a\r\n"],
  ["every match is found, whatever its ending", "x\r\ny\nx\ny\n", "x\ny", "x\nz", "x\r\nz\nx\nz\n"],
  ["a CR that is spelled out can be removed", "a\r\nb\n", "a\r\n", "a\n", "a\nb\n"],
  ["a lone CR and a missing last newline stay", "a\rb\r\nc", "c", "d", "a\rb\r\nd"],
])
  test(`in an edit, ${name}`, () => assert.equal(replaceText(content, from, to).content, expected));

for (const [name, before, after, expected] of [
  ["the byte order mark and CRLF stay", `${BOM}a\r\nb\r\n`, "a\nc\n", `${BOM}a\r\nc\r\n`],
  ["neither is doubled", `${BOM}a\r\n`, `${BOM}b\r\n`, `${BOM}b\r\n`],
  ["unchanged lines keep their own endings", "a\n\r\nb\n\nc\n", "new\na\n\nb\n\n", "new\na\n\r\nb\n\n"],
  ["a new file is written as given", "", "a\r\nb\n", "a\r\nb\n"],
])
  test(`when a file is replaced, ${name}`, () => assert.equal(inFormatOf(before, after), expected));
