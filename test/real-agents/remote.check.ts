// The real Claude Code and Codex, on a machine that shares no disk and is lost in the middle of a call.
import assert from "node:assert/strict";
import { newMark, sleepers } from "../support/containers.ts";
import { eventually } from "../support/processes.ts";
import { AGENTS_PATH, callShell, startOn, timesIn, withAgents } from "../support/real-agents.ts";
import { ON_FAR, QUICK, useFarHome } from "../support/remote.ts";
import { applied } from "../support/repository.ts";

for (const program of ["claude", "codex"])
  withAgents(
    `${program} runs on a machine that alone has it, and goes on after that machine is lost`,
    async (world) => {
      world.env.PATH = world.env.PATH.replace(`${AGENTS_PATH}:`, "");
      const far = useFarHome(world, { before: `PATH=${AGENTS_PATH}:$PATH` });
      world.commit();
      const run = await startOn(world, program, ...ON_FAR, ...(program === "codex" ? ["--model", "gpt-5.4"] : []));
      callShell(await world.model.next(), "echo kept > kept.txt");
      const second = await world.model.next();
      await eventually(() => run.named("snapshot.taken").some(({ properties }) => properties.changes));
      const mark = newMark();
      callShell(second, `echo lost > lost.txt; sleep ${mark}1`);
      await eventually(() => sleepers(mark).length === 1);
      await run.steer("a-steer");
      await far.wipe();

      let request = await world.model.next();
      while (!timesIn(request, "a-steer")) request = await world.model.next();
      assert.deepEqual([timesIn(request, "a-steer"), timesIn(request, "was lost")], [1, 1]);
      assert.ok(timesIn(request, "echo kept"), "it is told its earlier work");
      request.say("Done.");
      await run.succeeded();
      assert.deepEqual([await applied(world, run), far.left()], [["added kept.txt"], []]);
    },
    { env: QUICK },
  );
