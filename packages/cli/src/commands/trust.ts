import { FabroError } from "@fabro/protocol";
import { locateHome } from "@fabro/system";
import { agentFileRequests, mcpRequestsFor, repositoryRootOf, type TrustRequest } from "@fabro/workflow";
import { shown, workflowsHere } from "@fabro/workflow/find";
import { type GlobalOptions, printEither, printProgress } from "../output.ts";
import { instructionsIn } from "../submit/agent-setup.ts";
import type { SpecOptions } from "../submit/spec-options.ts";
import { load } from "../submit/submission.ts";
import { isInsideRun } from "../submit/trust/check.ts";
import { hasConsent, recordConsent, revokeConsent } from "../submit/trust/consent.ts";
import { readsOfIgnored } from "../submit/trust/git-checks.ts";
import { describeRequests } from "../submit/trust/powers.ts";

type TrustOptions = GlobalOptions & Pick<SpecOptions, "input"> & { revoke?: boolean };

async function requestsOf(workflow: string | undefined, options: SpecOptions): Promise<TrustRequest[]> {
  const { requests, reads, env, workingDirectory = "." } = load(workflow, options);
  const { imports } = instructionsIn(workingDirectory, env, () => true);
  return [
    ...requests,
    ...agentFileRequests(workingDirectory),
    ...mcpRequestsFor(workingDirectory, env),
    ...imports,
    ...(await readsOfIgnored(reads)),
  ];
}

/** The trust requests of `fabro exec`, and of each readable workflow in this project. */
async function requestsHere({ input }: TrustOptions): Promise<TrustRequest[]> {
  const requests = await requestsOf(undefined, { task: "" });
  for (const path of workflowsHere(locateHome(process.env).root)) {
    try {
      requests.push(...(await requestsOf(path, { input })));
    } catch (error) {
      if (!(error instanceof FabroError)) throw error;
      printProgress(`warning: ${error.message}`, "yellow");
    }
  }
  return requests;
}

async function revoke(workflow: string | undefined, options: TrustOptions): Promise<void> {
  const named = workflow === undefined ? [] : (await requestsOf(workflow, options)).map(({ file }) => file);
  const revoked = revokeConsent(repositoryRootOf("."), named);
  const lines = revoked.map((file) => `${shown(file)} is no longer trusted.`);
  printEither(options, { revoked }, lines.join("\n") || "Nothing here was trusted.");
}

export async function trust(workflow: string | undefined, options: TrustOptions): Promise<void> {
  if (options.revoke) return revoke(workflow, options);
  if (isInsideRun())
    throw new FabroError("not_trusted", "A run cannot trust a repository. Only the user can, from outside the run.");
  const all = await (workflow === undefined ? requestsHere(options) : requestsOf(workflow, options));
  const requests = [...new Map(all.map((request) => [request.file + request.digest, request])).values()];
  const listing = describeRequests(requests, (request) => !hasConsent(request));
  recordConsent(requests);
  const text = `${listing}\nTrusted. fabro will ask again if this changes. To take it back: fabro trust --revoke`;
  printEither(options, { trusted: requests }, requests.length > 0 ? text : "Nothing here needs trust.");
}
