import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { LOCAL } from "@fabro/sandbox";
import { expandSkill } from "./skills.ts";

test("/name is a skill only at the start of a prompt or on a line of its own", (t) => {
  const directory = mkdtempSync(join(tmpdir(), "fabro-skill-"));
  t.after(() => rmSync(directory, { recursive: true }));
  const path = join(directory, "SKILL.md");
  writeFileSync(path, "Release <{{user_input}}>");
  const expand = (prompt) => expandSkill(prompt, [{ name: "release", description: "", path }], LOCAL);
  assert.deepEqual(["/release 1.2", "Be quick.\n/release\nThen stop."].map(expand), [
    "Release <1.2>",
    "Release <Be quick.\nThen stop.>",
  ]);
  for (const text of [
    "the /release page returns 500",
    "Fix these:\n/release returns 500",
    "/status should return JSON",
    "/release/notes is empty",
  ])
    assert.equal(expand(text), text);
  assert.throws(() => expand("/releese"), /no skill \/releese. The skills are: release/);
});
