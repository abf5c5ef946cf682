import assert from "node:assert/strict";
import { chmodSync, lstatSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { parse } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { refusal } from "../support/repository.ts";
import { BIN, scenario } from "../support/world.ts";

const FILES = {
  claude: "../.claude.json",
  cursor: "../.cursor/mcp.json",
  windsurf: "../.codeium/windsurf/mcp_config.json",
};

scenario("each client gets the entry that `mcp config` prints, once, in a private file", async (world) => {
  const config = JSON.parse(await world.ok(["mcp", "config"]));
  assert.deepEqual(config.mcpServers.fabro, {
    command: process.execPath,
    args: [BIN, "mcp", "start"],
    env: { FABRO_HOME: world.home },
  });
  for (const [client, file] of Object.entries(FILES)) {
    assert.equal((await world.json(["mcp", "init", client])).changed, true);
    assert.deepEqual([JSON.parse(world.read(file)), statSync(join(world.project, file)).mode & 0o777], [config, 0o600]);
    assert.equal((await world.json(["mcp", "init", client])).changed, false);
  }
});

scenario("comments, large numbers, line endings, other servers and a link stay as they are", async (world) => {
  const lines = [
    "\uFEFF{",
    "\t// mine",
    '\t"id": 12345678901234567890,',
    '\t"mcpServers": {',
    '\t\t"other": { "command": "é" },',
    '\t\t"fabro": { "command": "old", "env": { "A": "b" } },',
    "\t}",
    "}",
    "",
  ];
  const real = join(world.root, "dotfiles.json");
  chmodSync(world.write(real, lines.join("\r\n")), 0o640);
  symlinkSync(real, join(world.root, ".claude.json"));
  await world.ok(["mcp", "init", "claude"]);
  const text = world.read(real);
  assert.ok(text.startsWith(lines.slice(0, 5).join("\r\n")) && !/[^\r]\n/.test(text), text);
  const { command, env } = parse(text.slice(1)).mcpServers.fabro;
  assert.deepEqual([command, env.A], [process.execPath, "b"]);
  assert.deepEqual(
    [lstatSync(join(world.root, ".claude.json")).isSymbolicLink(), statSync(real).mode & 0o777],
    [true, 0o640],
  );
});

scenario("the entry before fabro's keeps its layout", async (world) => {
  const before = '{\n  "mcpServers": {\n    "gh": { "command": "gh", "args": ["mcp"] }';
  world.write(FILES.cursor, `${before}\n  }\n}\n`);
  await world.ok(["mcp", "init", "cursor"]);
  assert.ok(
    world.read(FILES.cursor).startsWith(`${before},\n    "fabro": {\n      "command"`),
    world.read(FILES.cursor),
  );
});

scenario("Codex is told which variables to pass on, and none of their values", async (world) => {
  const own = '# mine\nmodel = "o3"\n\n[mcp_servers.other]\ncommand = "x"';
  world.write("../.codex/config.toml", own);
  await world.ok(["mcp", "init", "codex"]);
  const text = world.read("../.codex/config.toml");
  const { env_vars } = parseToml(text).mcp_servers.fabro;
  assert.ok(text.startsWith(own) && !text.includes(world.env.ANTHROPIC_API_KEY));
  assert.ok(["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "FABRO_RUN_ID"].every((name) => env_vars.includes(name)));
  assert.equal((await world.json(["mcp", "init", "codex"])).changed, false);
});

scenario("a file that cannot be read as settings is left alone", async (world) => {
  const cases = [
    ["claude", FILES.claude, '{\n"projects": {'],
    ["claude", FILES.claude, '{"mcpServers": []}'],
    ["cursor", FILES.cursor, Buffer.from('{"a": "\xe9"}', "latin1")],
    ["codex", "../.codex/config.toml", "mcp_servers = { a = { command = 'x' } }"],
    ["codex", "../.codex/config.toml", "[mcp_servers.fabro]\ncommand = 'theirs'"],
  ];
  for (const [client, file, content] of cases) {
    world.write(file, content);
    assert.match(await refusal(world, ["mcp", "init", client]), /was not changed: /);
    assert.equal(world.read(file), content.toString());
  }
});
