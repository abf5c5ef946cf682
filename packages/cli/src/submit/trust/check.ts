import { resolve } from "node:path";
import { isatty } from "node:tty";
import { FabroError, hasOwnDisk, shellQuote } from "@fabro/protocol";
import { isInBackground } from "@fabro/system";
import type { LoadedWorkflow, TrustRequest } from "@fabro/workflow";
import {
  agentFilePaths,
  agentFileRequests,
  isInRepository,
  repositoryRootOf,
  repositoryRootOfFile,
} from "@fabro/workflow";
import { shown } from "@fabro/workflow/find";
import { agentsOf } from "../../checks/agent-checks.ts";
import { repositoryFor } from "../../connection/connect.ts";
import { confirm } from "../../input/confirm.ts";
import { printProgress, takesControlCodes } from "../../output.ts";
import { commandLineFor } from "../../self.ts";
import type { SpecOptions } from "../spec-options.ts";
import { hasConsent, recordConsent } from "./consent.ts";
import { changedAt, readsOfIgnored } from "./git-checks.ts";
import { describeRequests, inWords, powersUsed, type RunFacts } from "./powers.ts";

/** Lets `fabro trust` refuse an agent that follows an error's hint and tries to consent for its user. */
export const isInsideRun = (): boolean => Boolean(process.env.FABRO_RUN_ID);

const trustsAll = (): boolean => /^(1|true|yes|on)$/i.test(process.env.FABRO_TRUST ?? "") && !isInsideRun();

export const isTrusted = (request: TrustRequest): boolean => trustsAll() || hasConsent(request);

export interface TrustProblem {
  cause: string;
  /** The arguments of the `fabro` command that gives consent. */
  remedy: string;
  /** Everything that the user would be consenting to. Empty if consent would not help. */
  requests: TrustRequest[];
}

async function factsOf({ settings, workingDirectory }: LoadedWorkflow, options: SpecOptions): Promise<RunFacts> {
  const leavesRepository =
    workingDirectory !== undefined &&
    (!isInRepository(workingDirectory, repositoryRootOf(".")) ||
      (await repositoryFor(resolve(workingDirectory))) !== (await repositoryFor(process.cwd())));
  return {
    isTask: options.task !== undefined,
    isDryRun: settings.dry_run === true,
    isSandboxed: settings.sandbox !== undefined,
    hasContainer: settings.sandbox?.container !== undefined,
    isOnDaytona: settings.launcher?.daytona !== undefined,
    isSentAway: hasOwnDisk(settings),
    isOffline: settings.sandbox?.network === false,
    leavesRepository,
    flags: options,
  };
}

/**
 * Why the run may not start yet. Once it uses any power, all of the repository's requests need consent, since a
 * changed command would get the credential that another setting passes.
 */
export async function trustProblem(
  loaded: LoadedWorkflow,
  workflow: string | undefined,
  options: SpecOptions,
): Promise<TrustProblem | undefined> {
  if (trustsAll()) return undefined;
  const programs = loaded.valid ? agentsOf(loaded).flatMap(({ program }) => program ?? []) : [];
  const directory = loaded.workingDirectory ?? ".";
  const facts = await factsOf(loaded, options);
  const requests = [
    ...loaded.requests,
    ...agentFileRequests(directory, programs),
    ...(facts.isSandboxed || facts.isSentAway ? await readsOfIgnored(loaded.reads) : []),
  ];
  const powers = requests.flatMap((request) => powersUsed(request, facts));
  const needed = powers.length > 0 ? requests : [];
  const untrusted = needed.filter((request) => !hasConsent(request));
  if (untrusted.length > 0) {
    const asks = new Set(requests.flatMap((request) => inWords(request, powersUsed(request, facts))));
    const files = new Set(untrusted.map(({ file }) => shown(file)));
    // An input can decide which file is read.
    const inputs = powers.includes("read_outside") ? Object.entries(options.input ?? {}) : [];
    const words = [...(workflow === undefined ? [] : [workflow]), ...inputs.flatMap((pair) => ["-I", pair.join("=")])];
    return {
      cause: `The repository asks to ${[...asks].join(", and to ")}. You have not trusted the present content of ${[...files].join(", ")}.`,
      remedy: ["trust", ...words].map(shellQuote).join(" "),
      requests,
    };
  }

  // Consent covers the checkout's files, but with --from the run would use that commit's versions.
  const { from } = options;
  if (from === undefined || facts.isDryRun) return undefined;
  const changed = await changedAt(from, [
    ...needed.flatMap(({ file, scripts }) =>
      Object.keys(scripts).map((name) => resolve(repositoryRootOfFile(file), name)),
    ),
    ...(facts.isTask || needed.length > 0 ? agentFilePaths(directory, programs) : []),
  ]);
  const cause = `${changed.join(", ")} at ${from} is not what you trusted. Check out ${from} first.`;
  return changed.length > 0 ? { cause, remedy: "trust", requests: [] } : undefined;
}

export function explain({ cause, remedy }: TrustProblem): string {
  const step = isInsideRun()
    ? "Only the user can allow it, from outside this run, with"
    : "To see it and allow it, run";
  return `${cause}\n${step}: ${commandLineFor(remedy)}`;
}

/** Shows the requests to the user, and says whether they agree. */
export type AskTrust = (requests: readonly TrustRequest[]) => Promise<boolean> | boolean;

/** Undefined if there is no terminal to ask on. */
export function terminalPrompt(): AskTrust | undefined {
  if (!isatty(0) || !takesControlCodes(process.stderr) || isInBackground()) return undefined;
  return (requests) => {
    printProgress(describeRequests(requests, (request) => !hasConsent(request)));
    return confirm("Trust this? fabro will ask again if it changes. [y/N] ");
  };
}

/** Throws `not_trusted` unless the user has consented, or does so when asked. */
export async function requireTrust(
  loaded: LoadedWorkflow,
  workflow: string | undefined,
  options: SpecOptions,
  ask?: AskTrust,
): Promise<void> {
  const problem = await trustProblem(loaded, workflow, options);
  if (!problem) return;
  const { requests } = problem;
  if (!ask || isInsideRun() || requests.length === 0) throw new FabroError("not_trusted", explain(problem));
  if (!(await ask(requests)))
    throw new FabroError("not_trusted", "The repository was not trusted, so no run was started.");
  recordConsent(requests);
  return requireTrust(loaded, workflow, options);
}
