// npm run chaos [-- KILLS [SEED]]. It stops at the first broken promise, and names the seed.
import { AGENTS_PATH } from "../support/real-agents.ts";
import { chaosRound, emptyTally } from "./chaos.ts";
import { externalRound } from "./external.ts";
import { undoRound } from "./undo.ts";

const [kills = 1000, firstSeed = 1] = process.argv.slice(2).map(Number);

async function play(subject, round, wantedKills) {
  const tally = emptyTally();
  let nextSeed = firstSeed;
  let failure: Error | undefined;
  // After a failure the other lane still ends its round, so that nothing is left running.
  const lane = async () => {
    while (!failure && tally.workerKills + tally.supervisorKills < wantedKills) {
      const seed = nextSeed++;
      await round(seed, tally).catch((cause) => {
        failure ??= new Error(`${subject}: seed ${seed} failed.`, { cause });
      });
      console.error(`seed ${seed}: ${tally.workerKills + tally.supervisorKills} kills so far`);
    }
  };
  await Promise.all([lane(), lane()]);
  if (failure) throw failure;
  console.log(`${subject}, seeds ${firstSeed} to ${nextSeed - 1}: ${JSON.stringify(tally)}`);
}

if (AGENTS_PATH) await play("Claude Code, Codex and Gemini CLI", externalRound, kills / 8);
await play("Undos", undoRound, kills / 4);
await play("fabro's own agent", chaosRound, kills);
console.log(
  "No accepted steer or answer was lost, no undo was left half done, no tool call ran twice, and no process was left.",
);
