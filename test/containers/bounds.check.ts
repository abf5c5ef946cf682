// What a container can reach, and what is refused before a run starts.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, statSync } from "node:fs";
import { IMAGE, onBothEngines, startInside, useEngine, withEngine } from "../support/containers.ts";
import { BIN, workflow } from "../support/world.ts";

const SECRET = "dummy-Zx81kqPw0Lm3";

onBothEngines("the home, the socket, the keys and the checkout cannot be reached", async (world, engine) => {
  useEngine(world, engine, { more: 'network_mode = "none"\nenv_vars.GIVEN = "a $b"' });
  world.commit({ ".gitignore": ".env\n", "inside.txt": "inside\n" });
  world.write(".env", `APP_TOKEN=${SECRET}\nPORT=1\n`);
  const secret = world.write(`${world.root}/.ssh/id`, "a secret\n");
  const agent = await startInside(world);
  const { run, out, call } = agent;
  const tool = async (name, input) => (await call(name, input)).content;

  await out(`ln -s ${secret} link; ln -s ${world.root}/.ssh keys`);
  const hidden = [secret, "link", `${world.home}/fabro.sock`, run.journalPath, `${world.home}/runs/${run.id}/env.json`];
  for (const path of [...hidden, `${world.project}/inside.txt`, `${world.project}/.git/config`]) {
    assert.match(await out(`cat '${path}'`), /No such file/, path);
    assert.match(await tool("read_file", { file_path: path }), /^(?:ENOENT|Refused: )/, path);
  }
  await tool("write_file", { file_path: "keys/id", content: "replaced" });
  assert.equal(world.read(secret), "a secret\n");
  assert.match(await out("touch ../.fabro-git/store/objects/new /fabro/helpers/new"), /Read-only.*Read-only/s);
  assert.equal(await out("ls /sys/class/net; echo $GIVEN $HOME"), "lo\na $b /fabro/home");
  assert.equal(await tool("web_fetch", { url: "http://127.0.0.1:1" }), "The network is off in this sandbox.");

  // The file tools see the container's own files, and keep a secret that they edit around.
  await out("echo 'only inside' > /tmp/own");
  assert.equal(await tool("grep", { pattern: "only inside", path: "/tmp/own" }), "/tmp/own:1:only inside");
  const shown = await tool("read_file", { file_path: ".env" });
  assert.equal(shown, "1\tAPP_TOKEN=REDACTED_APP_TOKEN\n2\tPORT=1\n");
  await tool("write_file", { file_path: ".env", content: "APP_TOKEN=REDACTED_APP_TOKEN\nPORT=2\n" });
  assert.equal(agent.read(".env"), `APP_TOKEN=${SECRET}\nPORT=2\n`);
  assert.doesNotMatch(await tool("grep", { pattern: "APP", path: ".env" }), new RegExp(SECRET));

  const key = world.env.ANTHROPIC_API_KEY;
  await tool("write_file", { file_path: "asked", content: "REDACTED_ANTHROPIC_API_KEY" });
  await out("cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline asked > seen");
  assert.deepEqual(
    [key, "DOCKER_HOST"].filter((text) => agent.read("seen").includes(text)),
    [],
  );
  assert.equal(statSync(`${agent.directory}/seen`).uid, process.getuid());
  await agent.finish();
});

onBothEngines("nothing that the run writes makes fabro's git run code outside", async (world) => {
  const agent = await startInside(world);
  const touch = `touch ${world.root}/escaped`;
  await agent.shell(`printf '[core]\\nfsmonitor = "${touch}"\\nhooksPath = hooks\\n[filter "x"]\\nclean = "${touch}"\\n[diff]\\nexternal = "${touch}"\\n' >> .git/config
    mkdir hooks; for name in pre-commit post-index-change reference-transaction post-checkout; do printf '#!/bin/sh\\n${touch}\\n' > hooks/$name; done
    chmod +x hooks/*; echo '* filter=x' > .gitattributes; echo more >> api.js`);
  await agent.shell("echo again >> api.js");
  await agent.undo({ text: "not that" });
  await agent.next();
  await agent.finish();
  assert.match(await world.ok(["diff", "last"]), /\+more/);
  await world.ok(["apply", "last"]);
  await world.ok(["rm", "last", "--force"]);
  assert.equal(world.exists(`${world.root}/escaped`), false);
});

withEngine("docker", "hooks, prepare steps and MCP servers are inside, also outside a repository", async (world) => {
  const reply = (id, result) => `echo '${JSON.stringify({ jsonrpc: "2.0", id, result })}'`;
  const info = {
    protocolVersion: "2025-06-18",
    capabilities: { tools: {} },
    serverInfo: { name: "own", version: "1" },
  };
  world.write(
    "server.sh",
    `echo mcp >> /seen; read line; ${reply(0, info)}; read line; read line
    ${reply(1, { tools: [{ name: "ping", inputSchema: { type: "object" } }] })}; cat > /dev/null`,
  );
  const more = `[[run.prepare.steps]]\nscript = "echo prepare >> /seen"
    [[run.hooks]]\nevent = "run_start"\nscript = "grep -o run_start >> /seen"
    [run.agent.mcps.own]\ntype = "stdio"\nscript = "exec sh server.sh"`;
  useEngine(world, "docker", { more });
  const run = await world.start(workflow('work [prompt="Work"]; start -> work -> exit'));
  const request = await world.model.next();
  assert.ok(request.toolNames.includes("mcp__own__ping"));
  request.shell("cat /seen; touch .git/config");
  const next = await world.model.next();
  for (const pattern of [/prepare\nrun_start\nmcp/, /Read-only/]) assert.match(next.toolResults[0].content, pattern);
  next.say("Done.");
  await run.succeeded();
});

onBothEngines(
  "an image is built from a Dockerfile, and its entry point and user are not used",
  async (world, engine) => {
    // Without cgroups, podman's service cannot carry out a RUN.
    const made = engine === "podman" ? "RUN mkdir /built" : "WORKDIR /built";
    world.commit({
      Dockerfile: `FROM ${IMAGE}\n${made}\nENV OWN=${engine}\nUSER 1234\nENTRYPOINT ["false"]\n`,
      ".fabro/project.toml": `[environments.default]\nimage.dockerfile = { path = "../Dockerfile" }
      volumes = [{ id = "cache-${engine}", mount_path = "/cache" }]`,
    });
    world.settings(`[run.sandbox]\nprovider = "${engine}"`);
    world.write(
      "flow.fabro",
      workflow('show [script="echo $(ls -d /built /cache 2>/dev/null) $OWN $(id -u)"]; start -> show -> exit'),
    );
    const { code, stderr } = await world.cli(["run", "flow.fabro"]);
    assert.equal(code, 0, stderr);
    assert.match(stderr, /STEP 2.*volumes stays \[\]/s);
    const output = async () => (await world.ok(["events", "last"])).match(/"output":"(.*?)\\n"/)[1];
    assert.equal(await output(), `/built ${engine} 0`);

    world.settings("");
    assert.doesNotMatch((await world.cli(["run", "flow.fabro", "--sandbox", engine])).stderr, /Building/);
    assert.equal(await output(), `/built /cache ${engine} 0`);
  },
);

onBothEngines("what is missing or cannot be enforced is named", async (world, engine) => {
  world.commit();
  world.write("flow.fabro", workflow('work [script="touch ran"]; start -> work -> exit'));
  const refusal = async (env) => {
    const { code, stderr } = await world.cli(["run", "flow.fabro"], { env });
    assert.equal(code, 1, stderr);
    return stderr;
  };
  const nowhere = `unix://${world.root}/none.sock`;
  assert.match(
    await refusal({ DOCKER_HOST: nowhere, CONTAINER_HOST: nowhere }),
    new RegExp(`Cannot reach ${engine}.*none\\.sock`),
  );
  useEngine(world, engine, { image: "localhost:1/missing" });
  assert.match(await refusal(), /The image localhost:1\/missing is not here, and cannot be pulled/);
  assert.deepEqual(await world.json(["ps", "-a"]), []);

  // This podman has no cgroups.
  useEngine(world, engine, { more: 'memory_limit = "1GB"' });
  assert.match(await refusal(), /cannot limit a container's memory here/);
  assert.deepEqual(world.containers({ id: (await world.json(["ps", "-a"]))[0].run_id }), []);
});

withEngine(
  "podman",
  "a devcontainer is built once it is trusted, and gets neither a key nor the host",
  async (world) => {
    const config = `{
      // People comment these files.
      "build": { "dockerfile": "Dockerfile" },
      "initializeCommand": "touch ${world.root}/on-host",
      "runArgs": ["--privileged"],
      "containerEnv": { "OWN": "value", "TAKEN": "\${localEnv:ANTHROPIC_API_KEY}\${localEnv:DATABASE_URL}", "FILLED": "{{ env.HOME }}" },
      "postCreateCommand": { "first": "ls \${containerWorkspaceFolder}/README > /created" },
    }`;
    world.commit({
      README: "",
      ".devcontainer/devcontainer.json": config,
      ".devcontainer/Dockerfile": `FROM ${IMAGE}\nRUN touch /built\n`,
    });
    world.settings('[run.sandbox]\nprovider = "podman"\ndevcontainer = true');
    world.write(
      "flow.fabro",
      workflow('show [script="echo $(ls /built) $(cat /created) $OWN $TAKEN $FILLED"]; start -> show -> exit'),
    );
    const start = () => world.cli(["run", "flow.fabro", "-d"]);
    assert.match((await start()).stderr, /asks to build its devcontainer/);
    await world.ok(["trust", "flow.fabro"]);
    const { stdout, stderr } = await start();
    assert.match(stderr, /does not use the devcontainer's initializeCommand, runArgs\./);
    const run = await world.handle(stdout.trim());
    await run.succeeded();
    assert.deepEqual(
      [run.outputs(), world.exists(`${world.root}/on-host`)],
      [["/built ./README value {{ env.HOME }}\n"], false],
    );
    world.write(".devcontainer/Dockerfile", `FROM ${IMAGE}\n`);
    assert.match((await start()).stderr, /not trusted the present content/);
  },
  { env: { FABRO_TRUST: "0", DATABASE_URL: `postgres://me:${SECRET}@db/app` } },
);

withEngine("docker", "the files of a user who is not root stay that user's", async (world) => {
  world.commit({ README: "" });
  world.write(
    "flow.fabro",
    workflow('make [script="mkdir made; whoami > made/by; touch ~/own /cache/own"]; start -> make -> exit'),
  );
  useEngine(world, "docker", { more: '[run.environment]\nvolumes = [{ id = "not-root", mount_path = "/cache" }]' });
  // A copy of this Node, which may lie in root's home.
  const node = `${world.root}/node`;
  copyFileSync(process.execPath, node);
  execFileSync("chown", ["-R", "1234:1234", world.root]);
  for (const path of [process.env.FABRO_TEST_CONTAINERS, world.env.DOCKER_HOST.slice("unix://".length)])
    chmodSync(path, 0o777);
  const asUser = async (...args) => {
    const user = ["--reuid=1234", "--regid=1234", "--clear-groups"];
    const { code, stdout, stderr } = await world.exec("setpriv", [...user, node, BIN, ...args], { input: "" }).done;
    assert.equal(code, 0, stderr);
    return stdout.trim();
  };
  await asUser("run", "flow.fabro");
  const made = `${await asUser("path", "last")}/made/by`;
  assert.deepEqual([statSync(made).uid, world.read(made)], [1234, "fabro\n"]);
  await asUser("rm", "last", "--force");
});
