import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { notice, stamp } from "@fabro/protocol";
import { parseJournalLine } from "@fabro/protocol/events";
import { Journal, toLine } from "./journal.ts";

const line = (seq, length = 10) => `${toLine({ ...stamp("run", notice("info", "test", "é".repeat(length))), seq })}\n`;

function fileWith(t, text) {
  const directory = mkdtempSync(join(tmpdir(), "fabro-journal-"));
  t.after(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, "events.jsonl"), text);
  return join(directory, "events.jsonl");
}

test("a torn last line is cut off, and the next event takes its place", async (t) => {
  const [first, second] = [line(1), line(2)];
  const path = fileWith(t, first + line(2).slice(0, 40));
  await (await Journal.open(path, () => {})).append(second);
  assert.equal(readFileSync(path, "utf8"), first + second);
});

test("damage in the middle is named, and nothing is changed", async (t) => {
  for (const [text, cause] of [
    [`${line(1)}garbage\n${line(3)}`, /line 2 is not JSON/],
    [line(1) + line(3), /line 2 holds event 3/],
    [`${line(1)}{"seq":2}\n`, /line 2 is not a valid event/],
  ]) {
    const path = fileWith(t, text);
    await assert.rejects(Journal.open(path, parseJournalLine), cause);
    assert.equal(readFileSync(path, "utf8"), text);
  }
});

test("reading starts at any seq, among lines both shorter and longer than a read", async (t) => {
  const lines = Array.from({ length: 300 }, (_, index) =>
    line(index + 1, index % 37 === 0 ? 100_000 : (index * 131) % 900),
  );
  const journal = await Journal.open(fileWith(t, lines.join("")), () => {});
  for (const seq of [1, 2, 37, 38, 39, 150, 297, 298, 300, 301]) {
    assert.equal((await journal.linesFrom(seq).next()).value, lines[seq - 1]?.trimEnd(), `seq ${seq}`);
  }
});
