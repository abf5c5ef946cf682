import { basename, dirname } from "node:path";
import { projectPaths, readProject, runStageSession, type StageRequest } from "@fabro/agent";
import { Catalog } from "@fabro/models";
import { DRY_RUN } from "@fabro/models/client";
import { isGuarded, notice, type Reporter } from "@fabro/protocol";
import { readRules, untilAborted } from "@fabro/system";
import { agentOf, fillScriptFrom } from "@fabro/workflow/runtime";
import { threadOf } from "../prompts/fidelity.ts";
import { describeGitStatus } from "../prompts/git-status.ts";
import { corrections } from "../prompts/preamble.ts";
import type { StageContext } from "../run-context.ts";
import { stepPortOf } from "../undo/recorders.ts";
import { runUndoably } from "../undo/undo-steps.ts";
import { sandboxAt } from "../workspace/sandbox.ts";
import { loadSecrets } from "../workspace/secrets.ts";
import { askUserOf } from "./ask-user.ts";
import { statusFileStamp } from "./output.ts";
import { denyRulesOf, permissionsOf } from "./permissions.ts";
import { checkoutOf, processSiteOf } from "./processes.ts";
import { guardOf } from "./tool-guard.ts";

const ON_OTHER_MACHINE =
  "You work on another machine than the user's. Their git-ignored files, such as installed dependencies and .env, may be missing here. Install the dependencies that you need, and do not change the project to work without them.";

/** From the user's checkout, not the workspace: a rule saved meanwhile applies, and the agent cannot edit one away. */
async function rulesFor({ run, signal }: StageContext, reporter: Reporter): Promise<string[] | undefined> {
  const { spec, runDirectory, remote } = run;
  const { rules, warnings } = remote
    ? await untilAborted(remote.rules(), signal)
    : readRules(spec.repository_root ?? spec.source_directory, dirname(dirname(runDirectory)));
  for (const message of warnings ?? []) reporter.emit(notice("warn", "rules_unreadable", message));
  return rules?.length ? rules : undefined;
}

/** Journals what stays fixed for the whole session: its model, the project's instructions and skills, and the rules. */
export async function startSession(stage: StageContext, reporter: Reporter): Promise<void> {
  const { run, lane, node, progress } = stage;
  const { env, state } = run;
  const { cwd } = processSiteOf(stage);
  // A failed copy is ignored here, because the first command reports it.
  await untilAborted(
    run.copies.ready(projectPaths(cwd, env)).catch(() => {}),
    stage.signal,
  );
  loadSecrets(run);
  const sandbox = sandboxAt(run, lane.directory);
  const thread_id = threadOf(stage);
  const thread = lane.threads.get(thread_id ?? "");
  const catalog = new Catalog(env);
  const agent = agentOf(node, run.graph, run.spec.settings, catalog);
  const { program } = agent;
  const { provider, model } = state.isDryRun ? DRY_RUN : thread && thread.program === program ? thread : agent;
  const isFresh = !thread && !state.isDryRun && program !== "exec";
  const hasTools = isFresh && node.kind === "agent";
  const place = { cwd, home: env.HOME, checkout: checkoutOf(run, lane.directory), denyRules: denyRulesOf(run) };
  const project = readProject(
    { ...place, sandbox, env, vendor: catalog.vendorOf({ provider, model }), settings: run.spec.settings },
    { memory: isFresh && node.attrs.project_memory !== false, skills: hasTools, isExternal: program !== undefined },
  );
  const git_status = hasTools && !program ? await untilAborted(describeGitStatus(stage), stage.signal) : undefined;
  const properties = {
    provider,
    model,
    program,
    visit: progress.visit,
    thread_id,
    old_status_file: statusFileStamp(stage),
    ...project,
    git_status,
    rules: await rulesFor(stage, reporter),
  };
  reporter.emit({ event: "agent.session.started", properties });
}

export function systemPromptOf({ run, node }: StageContext): string | undefined {
  const written = node.attrs.system_prompt ?? run.graph.ownerOf(node.id).attrs.system_prompt;
  const parts = [run.remote && node.kind === "agent" && ON_OTHER_MACHINE, written && run.redactor.text(written)];
  return parts.filter(Boolean).join("\n\n") || undefined;
}

/** Runs the stage's conversation until the model's next final reply. */
export function runSession(
  stage: StageContext,
  given: Pick<StageRequest, "id" | "choice" | "toolEnvironment" | "reporter" | "steers" | "signal">,
): Promise<void> {
  const { run, lane, node, progress } = stage;
  const { env, spec, state } = run;
  const { settings } = spec;
  const program = progress.session?.properties.program as NonNullable<StageRequest["external"]>["program"] | undefined;
  const mcp_servers = settings.mcp_servers?.map((server) => ({
    ...server,
    script: server.script && fillScriptFrom(env, server.script),
  }));
  const user = { permissions: permissionsOf(stage), working_tree: lane.directory && basename(lane.directory) };
  const openRunTools = settings.fabro_tools ? () => run.runTools.open(user) : undefined;
  return runStageSession({
    ...given,
    toolEnvironment: { ...given.toolEnvironment, denyRules: denyRulesOf(run), openRunTools },
    env,
    settings: { ...settings, mcp_servers },
    attrs: node.attrs,
    visit: progress.visit,
    conversation: progress.conversation,
    reached: state.reached,
    sourceDirectory: spec.source_directory,
    date: (state.startedAt ?? progress.startedAt).slice(0, 10),
    hasTools: node.kind === "agent",
    systemPrompt: systemPromptOf(stage),
    guard: guardOf(stage),
    askUser: askUserOf(stage),
    steps: stepPortOf(stage),
    undoably: (work) => runUndoably(stage, given.toolEnvironment.processes, given.signal, work),
    corrections: () => corrections(run.steering.history(progress.id)),
    external: program && {
      program,
      command: agentOf(node, run.graph, settings, new Catalog(env)).command,
      isGuarded: isGuarded(node, { ...settings, permissions: permissionsOf(stage) }),
    },
  });
}
