import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { projectPaths } from "./project.ts";

test("projectPaths names the instructions from the root down, and the root's skills", (t) => {
  const root = mkdtempSync(join(tmpdir(), "fabro-test-"));
  t.after(() => rmSync(root, { recursive: true }));
  mkdirSync(join(root, ".git"));
  const names = ["AGENTS.md", "CLAUDE.md", ".codex/instructions.md", "GEMINI.md"];
  const expected = [...names, ...names.map((name) => `app/${name}`), ".fabro/skills", "skills"];
  assert.deepEqual(
    projectPaths(join(root, "app")),
    expected.map((path) => join(root, path)),
  );
});
