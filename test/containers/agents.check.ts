// The real Claude Code and Codex, from an image that has them, on a machine that does not.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { IMAGE, newMark, sleepers, useEngine, withEngine } from "../support/containers.ts";
import { eventually } from "../support/processes.ts";
import { AGENT_PROVIDERS, AGENTS_PATH, callShell, startOn, timesIn } from "../support/real-agents.ts";

const PROGRAMS = {
  claude: `$(realpath ${AGENTS_PATH}/claude)`,
  codex: `$(find ${AGENTS_PATH}/../@openai -type f -name codex | head -1)`,
};

for (const [program, path] of Object.entries(PROGRAMS))
  withEngine(
    "docker",
    `${program} runs inside, is interrupted there, and goes on after a killed worker`,
    async (world) => {
      const image = `localhost/with-${program}`;
      const build = `mkdir -p image/bin; cd image; cp ${path} bin/${program}
        for library in $(ldd bin/${program} | grep -o '/[^ ]*'); do cp --parents $library .; done
        printf 'FROM ${IMAGE}\\nCOPY . /\\n' > Dockerfile; podman build --quiet --tag ${image} .`;
      execFileSync("bash", ["-ec", build], { cwd: world.root, env: world.env, stdio: "pipe" });
      world.cleanups.push(() => execFileSync("podman", ["untag", image], { env: world.env }));
      // The model is on this machine's loopback.
      const variables = 'env_vars = { SHELL = "/bin/bash", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = "1" }';
      useEngine(world, "docker", { image, more: `network_mode = "host"\n${variables}` });
      world.model.isStrict = false;
      world.commit();
      const nextWith = async (text) => {
        let request = await world.model.next();
        while (!timesIn(request, text)) request = await world.model.next();
        return request;
      };
      const run = await startOn(world, program, ...(program === "codex" ? ["--model", "gpt-5.4"] : []));
      const mark = newMark();
      callShell(await world.model.next(), `ls -d /fabro/home > made.txt; sh -c 'sleep ${mark}1; :'`);
      await eventually(() => sleepers(mark).length === 1);
      await run.steer("first-steer", { interrupt: true });
      assert.equal(timesIn(await nextWith("first-steer"), "first-steer"), 1);
      // The model can have a steer before the journal says so, and a crash between the two may repeat it.
      await run.event("agent.steering.injected");
      await eventually(() => sleepers(mark).length === 0);

      const { worker_pid } = await run.summary();
      process.kill(worker_pid, "SIGSTOP");
      await run.steer("second-steer");
      await world.kill(worker_pid);
      const request = await nextWith("second-steer");
      assert.equal(timesIn(request, "first-steer"), 1);
      request.say("Done.");
      await run.succeeded();
      assert.equal(run.named("agent.session.linked").length, 1, "it resumes its own session");
      assert.match(await world.ok(["diff", "last"]), /\+\/fabro\/home/);
    },
    { providers: AGENT_PROVIDERS },
  );
