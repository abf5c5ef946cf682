// `--attempts` and `--attempt`: several ordinary runs in one group, from one base.
import { AGENT_PROGRAMS, excerpt, FabroError, MAX_ATTEMPTS, PROGRAM_NAMES, sharesOf } from "@fabro/protocol";
import { decodeTime, encodeTime, TIME_LEN } from "ulid";
import type { SpecOptions } from "./spec-options.ts";
import { type Caller, type Submission, type SubmitOptions, specFor } from "./submission.ts";

export interface AttemptOptions {
  attempts?: number;
  attempt?: string[];
}

/** `MODEL`, `cli:PROGRAM` or `cli:PROGRAM:MODEL`, as the flags that mean the same. */
export function flagsFor(agent: string | undefined): SpecOptions & { isAttemptOfProgram?: boolean } {
  if (agent === undefined) return {};
  const [, name, model] = /^cli:([^:]*)(?::(.+))?$/s.exec(agent) ?? [];
  if (name === undefined) return { model: agent };
  const program = PROGRAM_NAMES.find((each) => each === name);
  if (program) return { backend: "cli", provider: AGENT_PROGRAMS[program].provider, model, isAttemptOfProgram: true };
  const known = PROGRAM_NAMES.map((each) => `cli:${each}`).join(", ");
  throw new FabroError("usage", `An attempt takes a model or one of ${known}, not "${excerpt(agent, 80)}".`);
}

/** Each attempt's agent. Undefined means the default. */
export function agentsFor({ attempt, attempts = 1 }: AttemptOptions): (string | undefined)[] {
  if ((attempt?.length ?? attempts) > MAX_ATTEMPTS)
    throw new FabroError("usage", `The limit is ${MAX_ATTEMPTS} attempts.`);
  return attempt ?? Array<undefined>(attempts).fill(undefined);
}

/** Checks every attempt before any exists, so that a mistake in the last starts none. The same `id` gives the same runs. */
export async function specsForAttempts(
  workflow: string | undefined,
  options: SubmitOptions,
  { id, agents, caller }: { id: string; agents: readonly (string | undefined)[]; caller: Caller },
): Promise<(Submission & { run_id: string })[]> {
  const size = agents.length;
  const byAgent = new Map<string | undefined, Submission>();
  for (const agent of new Set(agents)) {
    const base = [...byAgent.values()][0]?.spec.git;
    const submission = await specFor(id, workflow, { ...options, ...flagsFor(agent), base }, caller);
    if (submission.spec.in_place && !submission.spec.settings.dry_run)
      throw new FabroError(
        "usage",
        "Attempts each need a workspace of their own: a git repository, and no --in-place.",
      );
    byAgent.set(agent, submission);
  }
  return agents.map((agent, at) => {
    const { spec, ...submission } = byAgent.get(agent) as Submission;
    const { max_cost_usd, max_total_tokens } = spec.settings;
    const settings = { ...spec.settings, ...sharesOf({ max_cost_usd, max_total_tokens }, size) };
    return {
      ...submission,
      // A millisecond apart, so that they sort in order and their short ids differ.
      run_id: encodeTime(decodeTime(id) + at) + id.slice(TIME_LEN),
      spec: { ...spec, settings, group: { id, attempt: at + 1, size, agent } },
    };
  });
}
