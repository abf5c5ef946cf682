import { type Command, Option } from "commander";
import { dollars, IMAGE_FLAG, lazily, nonBlank, onRun, pairs, several, wholeNumber, withCaps } from "./arguments.ts";

/** A command that loads a workflow. */
function onWorkflow(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .argument("[workflow]", "a .fabro, .dot or .toml file, or a workflow's name; default: the project's only workflow")
    .addOption(new Option("--goal <text>", "replace the workflow's goal").conflicts("goalFile"))
    .option("--goal-file <path>", "read the goal from a file")
    .option("-I, --input <key=value>", "set an input of its templates; repeatable", pairs);
}

function withRunFlags(command: Command): Command {
  return withCaps(command)
    .option("--no-max-cost", "ignore the cost cap in the settings")
    .addOption(
      new Option("--permissions <level>", "what agents may do without asking (default: full)").choices([
        "read-only",
        "read-write",
        "full",
      ]),
    )
    .addOption(
      new Option(
        "--backend <backend>",
        "the agent for stages that name none; cli is Claude Code, Codex or Gemini CLI",
      ).choices(["api", "cli", "acp", "exec"]),
    )
    .option(...IMAGE_FLAG)
    .option("--name <name>", "a name to use for this run in other commands", nonBlank)
    .option("--model <model>", "the model for stages that name none", nonBlank)
    .option("--provider <provider>", "the provider to use when a model's name does not imply one", nonBlank)
    .option(
      "--sandbox <provider>",
      "docker, podman, daytona, bubblewrap, or local for none; it replaces what the settings ask for",
      nonBlank,
    )
    .option("--on <launcher>", "run on another machine: ssh://HOST, or a launcher from your settings", nonBlank)
    .option("--label <key=value>", "attach a label; repeatable", pairs)
    .option("--dry-run", "walk the graph with no model, command or git write")
    .option("--auto-approve", "answer every gate with its first option")
    .addOption(
      new Option("--in-place", "work in this directory itself, with no workspace or commits").conflicts("from"),
    )
    .option("--from <ref>", "start from this commit, without the uncommitted files", nonBlank)
    .option("--preserve-sandbox", "keep the run's container or Daytona sandbox when it ends")
    .addOption(new Option("--no-retro").hideHelp());
}

const DETACH = ["-d, --detach", "print the run's id and return"] as const;

function withAttempts(command: Command): Command {
  command
    .option(...DETACH)
    .addOption(
      new Option("--attempts <count>", "try it this many times at once").argParser(wholeNumber(1)).conflicts("attempt"),
    )
    .option(
      "--attempt <agent>",
      "try it with this model, or with cli:claude, cli:codex or cli:gemini; repeatable",
      several,
    );
  return withRunFlags(command);
}

export function declareStarting(program: Command): void {
  const runs = (): Promise<typeof import("../commands/run.ts")> => import("../commands/run.ts");
  const checks = (): Promise<typeof import("../commands/validate.ts")> => import("../commands/validate.ts");
  const forks = (): Promise<typeof import("../commands/fork.ts")> => import("../commands/fork.ts");
  program
    .command("init")
    .description("write a starter workflow: implement, verify and fix")
    .option("--test <command>", "the project's test command, if fabro does not detect it", nonBlank)
    .action(lazily(async () => (await import("../commands/init.ts")).init));
  program
    .command("trust")
    .description("show what the repository's settings ask for, and allow it until they change")
    .argument("[workflow]", "only this workflow; default: the project's settings and all of its workflows")
    .option("-I, --input <key=value>", "an input that decides which files the workflow reads; repeatable", pairs)
    .option("--revoke", "take back all consent to this repository")
    .action(lazily(async () => (await import("../commands/trust.ts")).trust));
  withAttempts(onWorkflow(program, "run", "start a workflow and watch it")).action(
    lazily(async () => (await runs()).run),
  );
  const exec = program.command("exec").description("give one task to an agent, as a run with no workflow file");
  exec
    .argument("[task...]", "what to do; - reads stdin")
    .option("--verify <command>", "run this when the agent is done, and hand a failure back to it", nonBlank)
    .option("--max-fixes <count>", "how many failures to hand back (default: 3)", wholeNumber(0, 100));
  withAttempts(exec).action(lazily(async () => (await runs()).exec));
  withRunFlags(onWorkflow(program, "create", "make a run without starting it")).action(
    lazily(async () => (await runs()).create),
  );
  onRun(program, "start", "start a run that was created").action(lazily(async () => (await runs()).start));
  onRun(program, "resume", "pick up a failed or cancelled run where it stopped")
    .option(...DETACH)
    .action(lazily(async () => (await runs()).resume));
  onRun(program, "continue", "give a run that has ended more to do: a new run on the same files and conversation")
    .argument("[text...]", "what to tell its last agent")
    .option(...IMAGE_FLAG)
    .option(...DETACH)
    .action(lazily(async () => (await runs()).continueRun));
  for (const [name, description] of [
    ["fork", "make a new run from a checkpoint or a step"],
    ["rewind", "fork a run that has ended, and archive it"],
  ] as const) {
    onRun(program, name, description)
      .argument("[target]", name === "fork" ? "NODE, NODE@VISIT, @ORDINAL or step:N" : "NODE, NODE@VISIT or @ORDINAL")
      .option("--list", "list the checkpoints")
      .action(lazily(async () => (await forks())[name]));
  }
  onWorkflow(program, "validate", "check a workflow without running it").action(
    lazily(async () => (await checks()).validate),
  );
  withRunFlags(onWorkflow(program, "preflight", "check that a workflow could run here")).action(
    lazily(async () => (await checks()).preflight),
  );
  onWorkflow(program, "graph", "draw a workflow as SVG")
    .option("-o, --output <file>", "write to this file instead of stdout")
    .addOption(new Option("-d, --direction <direction>", "left to right, or top to bottom").choices(["lr", "tb"]))
    .addOption(new Option("--format <format>").choices(["svg"]).hideHelp())
    .action(lazily(async () => (await checks()).graph));
}

export function declareWork(program: Command): void {
  const work = (): Promise<typeof import("../commands/work.ts")> => import("../commands/work.ts");
  const records = (): Promise<typeof import("../commands/inspect.ts")> => import("../commands/inspect.ts");
  onRun(program, "path", "print a run's workspace").action(lazily(async () => (await work()).path));
  onRun(program, "shell", "open a shell in a run's sandbox or workspace").action(
    lazily(async () => (await import("../commands/shell.ts")).shell),
  );
  onRun(program, "diff", "print what a run has changed so far")
    .option("--stat", "only a summary")
    .option("--step <step>", "only what this step changed", wholeNumber(1))
    .action(lazily(async () => (await work()).diff));
  const withWays = (command: Command): Command =>
    command
      .option("--3way", "on a conflict, apply the rest and leave conflict markers")
      .addOption(new Option("--commit", "also commit the work, and nothing else, to your branch").conflicts("3way"));
  withWays(onRun(program, "apply", "bring a run's work into your checkout; on a conflict, change nothing"))
    .argument("[path...]", "only these files or directories")
    .addOption(
      new Option("--undo", "put back the files that the last apply of this run changed").conflicts(["3way", "commit"]),
    )
    .action(lazily(async () => (await import("../commands/apply.ts")).apply));
  const attempts = (): Promise<typeof import("../commands/attempts.ts")> => import("../commands/attempts.ts");
  onRun(program, "compare", "show a group's attempts side by side").action(
    lazily(async () => (await attempts()).compare),
  );
  withWays(onRun(program, "pick", "apply one attempt, and cancel and archive the others")).action(
    lazily(async () => (await attempts()).pick),
  );
  onRun(program, "update", "bring a run up to your checkout's HEAD; its agent resolves any conflicts")
    .option("--onto <ref>", "up to this branch or commit instead", nonBlank)
    .option("-d, --detach", "do not wait while the agent resolves conflicts")
    .action(lazily(async () => (await import("../commands/update.ts")).update));
  const pullRequests = (): Promise<typeof import("../commands/pull-request.ts")> =>
    import("../commands/pull-request.ts");
  const pr = program.command("pr").description("turn a run's work into a pull request, and answer its review");
  onRun(pr, "create", "push the run's new work, and open a pull request with gh")
    .option("--title <text>", "its title, instead of the one that a model writes", nonBlank)
    .option("--body <text>", "its description")
    .option("--branch <name>", "the branch to push to", nonBlank)
    .option("--base <branch>", "the branch that it is for", nonBlank)
    .option("-f, --force", "also publish what the work needs of your own changes, and leave out files with a secret")
    .action(lazily(async () => (await pullRequests()).create));
  onRun(pr, "sync", "give the agent the new review comments and failed checks, then push and reply")
    .option("--watch", "keep doing so in the background, until the pull request closes")
    .addOption(new Option("--stop", "stop watching").conflicts("watch"))
    .option("--max-cost <usd>", "the cap for this round, or with --watch for all rounds", dollars)
    .option("-y, --yes", "do not ask first")
    .option(...DETACH)
    .action(lazily(async () => (await pullRequests()).sync));
  onRun(program, "inspect", "print a run's spec and outcome as JSON").action(
    lazily(async () => (await records()).inspect),
  );
  onRun(program, "dump", "write a run's events, prompts, replies, logs, images and artifacts to files")
    .requiredOption("-o, --output <directory>", "a new or empty directory", nonBlank)
    .action(lazily(async () => (await records()).dump));
}

export function declareCleanup(program: Command): void {
  const tidy = (): Promise<typeof import("../commands/archive.ts")> => import("../commands/archive.ts");
  const onRuns = (name: "archive" | "unarchive" | "rm", description: string): Command =>
    program
      .command(name)
      .description(description)
      .argument("<run...>")
      .action(lazily(async () => (await tidy())[name]));
  const force = "even if a run's work was neither merged nor applied";
  program
    .command("doctor")
    .description("check keys, git, the home and the supervisor, and say how to fix each")
    .action(lazily(async () => (await import("../commands/doctor.ts")).doctor));
  onRuns("archive", "hide runs that have ended");
  onRuns("unarchive", "bring archived runs back");
  onRuns("rm", "delete runs, with their workspaces and branches").option(
    "-f, --force",
    `${force}, or it is still running`,
  );
  program
    .command("system")
    .description("clean up fabro's home directory")
    .command("prune")
    .description("delete runs that have ended; without --yes, only say which")
    .option("--older-than <duration>", "only runs that ended this long ago (default: 24h, if there is no other filter)")
    .option("--before <time>", "only runs created before this date")
    .option("--workflow <name>", "only runs of this workflow")
    .option("--label <key=value>", "only runs with this label; repeatable", pairs)
    .option("--orphans", "also delete workspaces that belong to no run")
    .option("-f, --force", force)
    .option("--yes", "really delete")
    .action(lazily(async () => (await import("../commands/prune.ts")).prune));
}
