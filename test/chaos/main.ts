// npm run chaos [-- KILLS [SEED]]. It stops at the first broken promise, and names the seed.
import { chaosRound, emptyTally } from "./chaos.ts";

const [kills = 1000, firstSeed = 1] = process.argv.slice(2).map(Number);
const tally = emptyTally();
let nextSeed = firstSeed;

let failure: Error | undefined;

/** After a failure the other lane still ends its round, so that nothing is left running. */
async function work() {
  while (!failure && tally.workerKills + tally.supervisorKills < kills) {
    const seed = nextSeed++;
    await chaosRound(seed, tally).catch((cause) => {
      failure ??= new Error(`Seed ${seed} failed.`, { cause });
    });
    console.error(`seed ${seed}: ${tally.workerKills + tally.supervisorKills} kills so far`);
  }
}

await Promise.all([work(), work()]);
if (failure) throw failure;
console.log(`Seeds ${firstSeed} to ${nextSeed - 1}: ${JSON.stringify(tally)}`);
console.log("No accepted steer or answer was lost or repeated, no tool call ran twice, and no process was left.");
