import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { after, test } from "node:test";
import { LOCAL } from "@fabro/sandbox";
import { codingTools } from "../tools/coding-tools.ts";
import { pathsOfCall } from "../tools/tool.ts";
import { denialOf } from "./denials.ts";

const top = realpathSync(mkdtempSync(`${tmpdir()}/fabro-deny-`));
after(() => rmSync(top, { recursive: true }));
mkdirSync(`${top}/copy`);
writeFileSync(`${top}/copy/.env`, "");
const checkout = { root: `${top}/my [app]`, workspace: `${top}/copy`, runDirectory: top };

function check(rules, name, key, denied, allowed, more = {}) {
  const denyRules = rules.map((rule) => ({ rule, file: "settings.json", base: checkout.root }));
  const place = { cwd: checkout.workspace, home: `${top}/home`, checkout, denyRules };
  const tool = codingTools({ sandbox: LOCAL }).find((each) => each.name === name);
  const callWith = (args) => ({ ...tool, args, paths: pathsOfCall(tool, args) });
  const isDenied = (value) => denialOf(callWith({ [key]: value, ...more }), place) !== undefined;
  assert.deepEqual([...denied, ...allowed].filter(isDenied), denied);
}

test("a Bash rule finds its command wherever a line runs it, and not where it only mentions it", () => {
  const denied = [
    ...["git push", "git  push origin main", "cd app && git push", "true | git push", "{ git push; }", "(git push)"],
    ...["A=1 timeout 30 git push", "/usr/bin/git push", "git -C app push", 'bash -lc "git push"', 'echo "$(git push)"'],
    ...[
      "if true; then git push; fi",
      "git \\\n push",
      "# don't\ngit push",
      "bash <<EOF\ngit push\nEOF",
      "sudo ls",
      "rm -rf x 2>&1",
      "cat <<EOF\n$(git push)\nEOF",
      'echo "`git push`"',
      "timeout -s KILL 5 git push",
      "ls | xargs -I {} git push {}",
    ],
  ];
  const allowed = [
    "git pushy",
    "echo git push",
    "git commit -m 'then; git push'",
    "cat >doc <<'EOF'\ngit push\nEOF",
    "cat <<'EOF'\n$(git push)\nEOF",
    "rm -rf y",
  ];
  check(["Bash(git push:*)", "Bash(sudo *)", "Bash(rm -rf x)"], "shell", "command", denied, allowed);
});

test("a path rule is anchored as in Claude Code, at the user's checkout", () => {
  const rules = [
    "Read(./.env*)",
    "Read(!.env.example)",
    "Read(secrets/**)",
    "Read(/config/*.key)",
    "Read(~/.ssh/**)",
    `Read(/${top}/other)`,
  ];
  const denied = [
    ".env",
    "app/.env.local",
    "a/secrets/b/c",
    "config/a.key",
    "~/.ssh/id",
    `${top}/other/a`,
    `${checkout.root}/.env`,
  ];
  check(rules, "read_file", "file_path", denied, [".env.example", "app/config/a.key", "secrets.md", "env"]);
  check(["Edit(/dist/**)", "Read(.env)"], "write_file", "file_path", ["dist/a.js", ".env"], ["src/dist/a.js"], {
    content: "",
  });
  check(["Edit(/dist/**)"], "read_file", "file_path", [], ["dist/a.js"]);
});

test("a path rule holds for the usual ways to show or write a file in the shell", () => {
  const denied = [
    "cat .env",
    "head -n 3 .e*",
    "wc <.env",
    "cd config && grep x a.key",
    "cp .env x",
    "echo >>dist/a",
    "sed -i s/a/b/ dist/a",
    "cat $HOME/.ssh/id",
  ];
  const allowed = ["grep .env .gitignore", "node --env-file .env a.js", "cat *", "cat dist/a >b", "ls .env"];
  check(["Read(.env)", "Read(/config/*.key)", "Edit(dist/**)", "Read(~/.ssh/**)"], "shell", "command", denied, allowed);
});

test("a rule may name a whole tool, or a domain", () => {
  check(["WebFetch(domain:*.example.com)"], "web_fetch", "url", ["https://A.example.com./x"], ["https://example.org"]);
  for (const rule of ["Bash", "Bash(*)", "*"]) check([rule], "shell", "command", ["ls"], []);
});
