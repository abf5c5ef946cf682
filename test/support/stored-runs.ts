import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ulid } from "ulid";

/** Stores a copy of a run under a new id, with `change` made to its events. The supervisor must be stopped. */
export function copyRun(world, run, change = (events) => events) {
  const id = ulid();
  const directory = join(world.home, "runs", id);
  mkdirSync(directory);
  writeFileSync(join(directory, "env.json"), JSON.stringify(world.env));
  const events = readFileSync(run.journalPath, "utf8").replaceAll(run.id, id).trimEnd().split("\n").map(JSON.parse);
  writeFileSync(
    join(directory, "events.jsonl"),
    change(events)
      .map((event, index) => `${JSON.stringify({ ...event, seq: index + 1 })}\n`)
      .join(""),
  );
  return id;
}

/** A real run of one tool round, and a function that repeats that round until its journal has `count` events. */
export async function stretchableRun(world) {
  world.model.respond = (request) =>
    request.rounds === 0
      ? request.delta("I will run the **tests** again.").shell("seq 40")
      : request.say("The last reply.");
  const run = await world.finish('work [prompt="Work"]; start -> work -> exit');
  world.model.respond = undefined;
  const stretch = (count) => (events) => {
    const at = events.findIndex(({ event }) => event === "agent.message");
    const round = events.slice(at, at + 3);
    const rounds = Array.from({ length: Math.ceil((count - events.length) / 3) }, () => round).flat();
    return [...events.slice(0, at), ...rounds, ...events.slice(at)];
  };
  return { run, stretch };
}
