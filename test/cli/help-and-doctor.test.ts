import assert from "node:assert/strict";
import { chmodSync } from "node:fs";
import { test } from "node:test";
import { Command } from "commander";
import { declareCommands } from "../../packages/cli/src/program/declare-commands.ts";
import { addExamples } from "../../packages/cli/src/program/examples.ts";
import { needs, onTerminal } from "../support/terminal.ts";
import { ONE_AGENT, scenario, workflow } from "../support/world.ts";

function declared() {
  const program = new Command("fabro").option("--json").option("--verbose").exitOverride();
  declareCommands(program, {});
  addExamples(program);
  const all = (command) => [command, ...command.commands.flatMap(all)];
  return { program, commands: all(program) };
}

test("every command's help has examples, and each of them parses", async () => {
  const { commands } = declared();
  for (const command of commands.filter((each) => !/^(?:supervisor$|__)/.test(each.name()))) {
    let help = "";
    command.configureOutput({ writeOut: (text) => (help += text) }).outputHelp();
    const examples = [...(help.split("Examples:")[1] ?? "").matchAll(/fabro ((?:"[^"]*"|[^|&#)\n"])+)/g)];
    assert.ok(examples.length > 0, command.name());
    for (const [, line] of examples) {
      const fresh = declared();
      for (const each of fresh.commands) if (each.commands.length === 0) each.action(() => {});
      await fresh.program.parseAsync(line.match(/"[^"]*"|\S+/g), { from: "user" });
    }
  }
});

scenario("--help shows examples, and a mistyped command gets a suggestion", async (world) => {
  assert.match(await world.ok(["help", "top"]), /Examples:\n {2}fabro top/);
  assert.match(await world.ok(["server", "start", "--help"]), /Examples:\n {2}fabro server start/);
  for (const [line, meant] of [
    ["stear last", "steer"],
    ["help tpo", "top"],
    ["model lst", "list"],
    ["server restrat", "restart"],
    ["ps --al", "--all"],
  ]) {
    const { code, stderr } = await world.cli(line.split(" "));
    assert.deepEqual([code, /Did you mean (.*)\?/.exec(stderr)?.[1]], [2, meant]);
  }
});

const SHELLS = {
  bash: [["bash", "--norc"], 'eval "$(fabro completion bash)"'],
  zsh: [["zsh", "-f"], 'autoload compinit; compinit -uD; eval "$(fabro completion zsh)"'],
  fish: [["fish", "--no-config"], "set fish_autosuggestion_enabled 0; fabro completion fish | source"],
};

for (const [name, [command, setup]] of Object.entries(SHELLS)) {
  scenario(
    `${name} completes commands, flags, runs, stages and workflows`,
    async (world) => {
      world.write(".fabro/workflows/implement/workflow.fabro", ONE_AGENT);
      world.write("notes.md", "");
      const source = workflow('work [prompt="Work"]; review [prompt="Review"]; start -> work -> review -> exit');
      const run = await world.start(source, ["--name", "api $(touch owned)"]);
      await world.model.next();
      const shell = onTerminal(world, command, { size: [200, 50] });
      shell.press(`${setup}; echo set-''up`, "Enter");
      await shell.shows(/set-up/);
      for (const [typed, completed] of [
        ["unpa", "unpause"],
        ["server resta", "server restart"],
        ["run imp", "run implement"],
        ["run implement --goal-file no", "--goal-file notes.md"],
        ["exec --permissions read-o", "--permissions read-only"],
        [`cancel ${run.id.slice(0, 4)}`, `cancel ${run.id.slice(0, 12)}`],
        ["steer last --inter", "--interrupt"],
        ["steer last --stage rev", "--stage review"],
        ["steer last --stage work@", "--stage work@1"],
        ["pause ap", "pause api\\ \\$\\(touch\\ owned\\)"],
      ]) {
        shell.type(`fabro ${typed}`);
        shell.press("Tab");
        await shell.until((screen) => screen.includes(completed), `completed ${typed}`);
        shell.press(typed === "pause ap" ? "Enter" : "C-u");
      }
      await run.event("run.pause.requested");
      assert.equal(world.exists("owned"), false);
    },
    needs("tmux", name),
  );
}

scenario("completing a run starts no supervisor", async (world) => {
  const id = (await world.ok(["create", world.write("flow.fabro", ONE_AGENT)])).trim();
  await world.ok(["server", "stop"]);
  assert.equal(await world.ok(["__complete", "--", "bash", "fabro attach ", ""]), `last\n${id}\n`);
  assert.equal(world.exists(`${world.home}/server.stopped`), true);
});

scenario("events --pretty gives a readable line for each event", async (world) => {
  world.model.respond = (request) => (request.rounds === 0 ? request.shell("echo hi") : request.say("All\ndone."));
  const run = await world.finish('work [prompt="Work"]; start -> work -> exit');
  const pretty = await world.ok(["events", "last", "--pretty"]);
  assert.equal(pretty.trimEnd().split("\n").length, run.journal().length);
  assert.match(pretty, /^\d\d:\d\d:\d\d +\d+ {2}agent\.tool\.started +work@1 shell echo hi$/m);
  assert.match(pretty, /agent\.message +work@1 "All done\." .*cost=\$0\.0003/);
  assert.match(await world.ok(["logs", "last", "-p", "-n", "1"]), /^.* run\.completed +status=succeeded .*\n$/);
});

scenario("doctor says how to fix keys, git, the home and the settings", async (world) => {
  const faults = async (env) => {
    const { code, stdout } = await world.cli(["doctor", "--json"], { env });
    assert.doesNotMatch(stdout, /dummy-key/);
    const found = JSON.parse(stdout).sections[0].checks.filter(({ status }) => status !== "pass");
    assert.equal(code, found.some(({ status }) => status === "error") ? 1 : 0);
    return found.map(({ name, summary, remediation }) => `${name}: ${summary} => ${remediation}`).join("\n");
  };
  assert.equal(await faults({}), "");
  assert.match(
    await faults({ ANTHROPIC_API_KEY: "", PATH: "/nowhere" }),
    /^Keys: No provider.*=> Set one.*\nGit: git is not on the PATH\. => Install git.*$/,
  );
  assert.match(
    await faults({ ANTHROPIC_API_KEY: '"dummy-key"' }),
    /^Keys: ANTHROPIC_API_KEY holds a quote.*=> Copy the key again/,
  );
  assert.match(
    await faults({ FABRO_HOME: `${world.project}/${world.write("file", "")}/home` }),
    /^Home: .*file is not a directory\. => Move it/,
  );
  assert.match(
    await faults({ FABRO_HOME: `/tmp/${"x".repeat(100)}` }),
    /^Home: The socket path .*=> export FABRO_HOME/,
  );
  world.write(".git", "not a repository");
  world.settings("[run\n");
  chmodSync(world.home, 0o755);
  assert.match(
    await faults({}),
    /^Git: .*cannot read the repository.*\nHome: .*=> chmod 700 .*\nSettings: Line 1: .*=> Correct /,
  );
});
