// Records fixtures/workspaces/linked.tar.gz with a build whose workspaces were linked worktrees:
//   node --import tsx test/recovery/record-workspaces.ts PATH/TO/bin/fabro.js
import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { dirname } from "node:path";
import { eventually } from "../support/processes.ts";
import { asUser, stages } from "../support/repository.ts";
import { FIXTURE_ROOT, LINKED_WORKTREES, replaceInTextFiles } from "../support/stored-homes.ts";
import { heldUntil, World, workflow } from "../support/world.ts";

if (existsSync(LINKED_WORKTREES))
  throw new Error(`${LINKED_WORKTREES} exists. What a release wrote is never recorded again.`);

const world = await World.create();
const { HOME, FABRO_HOME } = world.env;
world.env = { PATH: "/usr/bin:/bin", HOME, FABRO_HOME, FABRO_PARK_AFTER_MS: "0", FABRO_DESKTOP_NOTIFICATIONS: "0" };
world.spawn = (args, options) => world.exec(process.execPath, [process.argv[2], ...args], options);
const start = (name, body) => world.startFile(world.write(`../${name}.fabro`, workflow(body)), ["--name", name]);
const COMMIT = "git -c user.name=Run -c user.email=run@example.invalid commit -q";

try {
  await asUser(
    world,
    `git config --global init.templateDir ''; git config --global user.name Test; git config --global user.email test@example.invalid
    git init -q -b main ~/lib; cd ~/lib; echo lib > file; git add .; git commit -qm Lib`,
  );
  world.commit({ a: "1\n2\n3\n4\n5\n6\n7\n8\n", ".gitignore": ".env\nnode_modules\n" });
  world.git("submodule", "add", "-q", "../lib", "lib");
  await asUser(
    world,
    `git commit -qm 'Add lib'; git checkout -qb side; echo side > side; git add .; git commit -qm Side; git checkout -q main
    echo stashed >> a; git stash -q; sed -i s/1/mine/ a; echo thesis > thesis.md; echo A=1 > .env; mkdir node_modules; echo m > node_modules/m`,
  );

  await (await start("applied", stages("echo applied > applied"))).ended();
  await world.ok(["apply", "applied"]);
  await asUser(world, "echo edited > applied");
  const own = `sed -i s/8/run/ a; ${COMMIT} -am 'Own commit'; echo run >> lib/file; echo B=2 >> .env`;
  await (await start("finished", stages(own, "echo made > made"))).ended();
  await (await start("moved", stages("git checkout -qb fix main; echo fix > fix"))).ended();
  const merge =
    "git -c user.name=Run -c user.email=run@example.invalid merge -q --no-commit --no-ff side; echo 1 > one";
  await (
    await start(
      "failed",
      stages(merge, "test -e $HOME/go", `${COMMIT} -m Merged; git stash list; cat node_modules/m lib/file`),
    )
  ).ended();
  const parked = await start(
    "parked",
    `before [script="echo 1 > before"]; gate [shape=hexagon]; after [script="cat before > after"]
    start -> before -> gate; gate -> after [label="Yes"]; after -> exit`,
  );
  await parked.event("run.blocked");
  await eventually(async () => (await parked.summary()).worker_pid === null);

  const killed = await start(
    "killed",
    `fork [shape=component, isolate=true]; join [shape=tripleoctagon]; bad [script="false"]
    good [script="if [ ! -e $HOME/go ]; then echo early > early; touch $HOME/began; fi; ${heldUntil("go")}; echo late > late"]
    start -> fork -> {good bad} -> join -> exit`,
  );
  await killed.stage("command.completed", "bad@1");
  await eventually(() => world.exists("../began"));
  const { worker_pid } = await killed.summary();
  process.kill(worker_pid, "SIGSTOP");
  await world.kill(await world.supervisorPid());
  await world.kill(worker_pid);

  const copy = `${world.root}/recorded`;
  await asUser(
    world,
    "mkdir ~/recorded; cd ~; cp -a home lib 'my project' recorded; cd recorded/home; rm -f server.* standby.log fabro.sock runs/*/worker.log",
  );
  replaceInTextFiles(copy, world.root, FIXTURE_ROOT);
  mkdirSync(dirname(LINKED_WORKTREES), { recursive: true });
  execFileSync("tar", [
    "-czf",
    LINKED_WORKTREES,
    "--numeric-owner",
    "--format=posix",
    "-C",
    copy,
    "home",
    "lib",
    "my project",
  ]);
  world.release("go");
} finally {
  await world.close();
}
