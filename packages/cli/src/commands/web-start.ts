// The hidden commands that the supervisor runs in a project for the web app's form that starts a run.
import { json } from "node:stream/consumers";
import { Catalog } from "@fabro/models";
import type { ProjectChoices, SubmitRequest, SubmitResult } from "@fabro/protocol";
import { messageOf, PROGRAM_NAMES } from "@fabro/protocol";
import { locateHome } from "@fabro/system";
import { digestOf, type TrustRequest } from "@fabro/workflow";
import { workflowsToOffer } from "@fabro/workflow/find";
import { findTestCommand } from "../checks/test-command.ts";
import { connect } from "../connection/connect.ts";
import { imageOf } from "../input/images.ts";
import { printJson } from "../output.ts";
import { flagsFor, specsForAttempts } from "../submit/attempts.ts";
import { callerEnvironment, load, type Submission, specFor } from "../submit/submission.ts";
import { hasConsent } from "../submit/trust/consent.ts";
import { describeRequests } from "../submit/trust/powers.ts";

function describeWorkflow(name: string): ProjectChoices["workflows"][number] {
  try {
    const { graph, text, inputs, undefinedNames } = load(name, {});
    const required = undefinedNames.flatMap((used) => /^(?:inputs|vars)\.([^.]+)/.exec(used)?.[1] ?? []);
    const given = Object.entries(inputs).map(([input, value]) => ({
      name: input,
      default: typeof value === "string" ? value : JSON.stringify(value),
    }));
    const all = [...[...new Set(required)].map((input) => ({ name: input, default: null })), ...given];
    // A goal that is not in the text was filled from a file or a variable, which needs trust and may be a secret.
    const { goal = "" } = graph.attrs;
    return { name, goal: text.includes(goal) ? goal : "", inputs: all };
  } catch (error) {
    return { name, goal: "", inputs: [], error: messageOf(error) };
  }
}

export async function printChoices(): Promise<void> {
  const catalog = new Catalog(callerEnvironment());
  const models = [...catalog.providers].flatMap(([provider, { models }]) =>
    Object.keys(models).filter((model) => catalog.problemWith({ provider, model }) === undefined),
  );
  printJson({
    workflows: workflowsToOffer(locateHome(process.env).root).map(describeWorkflow),
    agents: [...PROGRAM_NAMES.map((name) => `cli:${name}`), ...new Set(models)],
    test_command: findTestCommand()?.command ?? null,
  } satisfies ProjectChoices);
}

async function submissionsFor(
  request: SubmitRequest,
  result: SubmitResult,
): Promise<(Submission & { run_id: string })[]> {
  const { id, workflow, goal, verify, images = [] } = request;
  const agents = request.agents?.map((agent) => agent ?? undefined) ?? [undefined];
  const options = {
    ...(workflow === undefined ? { task: goal, verify } : { goal, input: request.inputs }),
    maxCost: request.max_cost_usd,
    images: await Promise.all(images.map(({ base64, name = "image" }) => imageOf(Buffer.from(base64, "base64"), name))),
    onWarning: (text: string) => void result.warnings.push(text.replace(/^warning: /, "")),
    // The digest makes sure that the user agrees to what was shown, and not to what the files have become since.
    askTrust(requests: readonly TrustRequest[]): boolean {
      const digest = digestOf(requests.map((each) => [each.file, each.digest]).join("\n"));
      if (digest !== request.trust)
        result.trust = { listing: describeRequests(requests, (each) => !hasConsent(each)), digest };
      return digest === request.trust;
    },
  };
  if (agents.length > 1) return specsForAttempts(workflow, options, { id, agents, caller: "library" });
  return [{ run_id: id, ...(await specFor(id, workflow, { ...options, ...flagsFor(agents[0]) }, "library")) }];
}

export async function submit(): Promise<void> {
  const request = (await json(process.stdin)) as SubmitRequest;
  const result: SubmitResult = { run_ids: [], warnings: [] };
  const submissions = await submissionsFor(request, result).catch((error: unknown) =>
    result.trust ? [] : Promise.reject(error),
  );
  const client = connect();
  const runs = await Promise.all(submissions.map((submission) => client.createRun({ ...submission, start: true })));
  printJson({ ...result, run_ids: runs.map(({ run_id }) => run_id), warnings: [...new Set(result.warnings)] });
}
