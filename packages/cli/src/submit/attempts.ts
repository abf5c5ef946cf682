// `--attempts` and `--attempt`: several ordinary runs in one group, from one base.
import { AGENT_PROGRAMS, excerpt, FabroError, type NewImage, PROGRAM_NAMES, sharesOf } from "@fabro/protocol";
import { ulid } from "ulid";
import type { SpecOptions } from "./spec-options.ts";
import { type Submission, specFor } from "./submission.ts";

const MAX_ATTEMPTS = 16;

export interface AttemptOptions {
  attempts?: number;
  attempt?: string[];
}

/** `MODEL`, `cli:PROGRAM` or `cli:PROGRAM:MODEL`, as the flags that mean the same. */
function flagsFor(agent: string | undefined): SpecOptions & { isAttemptOfProgram?: boolean } {
  if (agent === undefined) return {};
  const [, name, model] = /^cli:([^:]*)(?::(.+))?$/s.exec(agent) ?? [];
  if (name === undefined) return { model: agent };
  const program = PROGRAM_NAMES.find((each) => each === name);
  if (program) return { backend: "cli", provider: AGENT_PROGRAMS[program].provider, model, isAttemptOfProgram: true };
  const known = PROGRAM_NAMES.map((each) => `cli:${each}`).join(", ");
  throw new FabroError("usage", `--attempt takes a model or one of ${known}, not "${excerpt(agent, 80)}".`);
}

/** Checks every attempt before any exists, so that a mistake in the last starts none. */
export async function specsForAttempts(
  workflow: string | undefined,
  options: SpecOptions & AttemptOptions & { pipedImage?: NewImage },
): Promise<(Submission & { run_id: string })[]> {
  const size = options.attempt?.length ?? options.attempts ?? 1;
  if (size > MAX_ATTEMPTS) throw new FabroError("usage", `The limit is ${MAX_ATTEMPTS} attempts.`);
  const agents = options.attempt ?? Array<undefined>(size).fill(undefined);
  // A millisecond apart, so that they sort in order and their short ids differ.
  const now = Date.now();
  const ids = agents.map((_, at) => ulid(now + at));
  const [id = ""] = ids;
  const byAgent = new Map<string | undefined, Submission>();
  for (const agent of new Set(agents)) {
    const base = [...byAgent.values()][0]?.spec.git;
    const submission = await specFor(id, workflow, { ...options, ...flagsFor(agent), base }, "command");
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
      run_id: ids[at] ?? id,
      spec: { ...spec, settings, group: { id, attempt: at + 1, size, agent } },
    };
  });
}
