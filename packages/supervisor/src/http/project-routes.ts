import { existsSync } from "node:fs";
import type { Environment, ProjectChoices, SubmitRequest, SubmitResult } from "@fabro/protocol";
import { FabroError } from "@fabro/protocol";
import { keepWebEnvironment, readWebEnvironments, scopeOf } from "@fabro/system";
import { noEnvironment } from "../requests/held-environment.ts";
import { Turns } from "../turns.ts";
import { MAX_LARGE_BODY_BYTES } from "./body.ts";
import { checkIsPerson, type Handlers, type Services } from "./context.ts";

type Ids = "listProjects" | "getProjectChoices" | "copyEnvironment" | "submitRun";

/** The routes that start runs for a browser. The CLI does the work, so its checks and its trust hold here too. */
export function projectHandlers({ home, store, web, runCli }: Services): Pick<Handlers, Ids> {
  const submits = new Turns();

  /** By each directory that `fabro web` or a run was started in, its repository, if it is in one. */
  function knownDirectories(): Map<string, string | undefined> {
    const ofRuns = store.summaries().filter(({ parent }) => !parent?.depth);
    const known = new Map<string, string | undefined>();
    const newestFirst = [
      ...readWebEnvironments(home),
      ...ofRuns.map((run) => ({ directory: run.source_directory, repository: run.repository_root ?? undefined })),
    ];
    for (const { directory, repository } of newestFirst) if (!known.has(directory)) known.set(directory, repository);
    return known;
  }

  /** Outside a repository a run works in place and cannot be undone, so a browser starts none there. */
  function environmentOf(directory: string): Environment {
    const repository = knownDirectories().get(directory);
    if (repository === undefined)
      throw new FabroError(
        "invalid_request",
        `${directory} is not a repository that fabro knows. Run fabro web there.`,
      );
    const env = web.environmentFor(repository);
    if (env) return env;
    throw noEnvironment(repository);
  }

  async function submit(request: SubmitRequest): Promise<SubmitResult> {
    const { id, directory } = request;
    const started = store.summaries().filter((run) => !run.forked_from && (run.group?.id ?? run.run_id) === id);
    if (started.length > 0)
      return { run_ids: started.map(({ run_id }) => run_id).sort(), warnings: [], is_repeat: true };
    const command = { args: ["__submit"], directory, env: environmentOf(directory), input: request };
    return (await runCli<SubmitResult>(command)).result;
  }

  return {
    listProjects() {
      const environments = readWebEnvironments(home).map(scopeOf);
      const data = [...knownDirectories()].flatMap(([directory, repository]) =>
        repository && existsSync(directory) ? { directory, has_environment: environments.includes(repository) } : [],
      );
      return { data, environments };
    },
    async getProjectChoices({ query }) {
      const { directory } = query();
      return (await runCli<ProjectChoices>({ args: ["__choices"], directory, env: environmentOf(directory) })).result;
    },
    async copyEnvironment(request) {
      checkIsPerson(request);
      const [{ directory, from }, known] = [await request.body(), knownDirectories()];
      if (!known.has(directory)) throw new FabroError("invalid_request", `No run was started in ${directory}.`);
      const kept = web.environmentFor(from);
      if (!kept) throw noEnvironment(from);
      // Trust in everything was given to the other repository.
      const { FABRO_TRUST: _trust, ...env } = kept;
      keepWebEnvironment(home, { directory, repository: known.get(directory), env });
    },
    async submitRun(request) {
      checkIsPerson(request);
      const body = await request.body(MAX_LARGE_BODY_BYTES);
      // A retry waits for the first try, and then finds its runs.
      return submits.inTurn(body.id, () => submit(body));
    },
  };
}
