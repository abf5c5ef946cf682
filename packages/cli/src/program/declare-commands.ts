import { nearest } from "@fabro/protocol";
import { Argument, type Command, Option } from "commander";
import type { Roles } from "../roles.ts";
import { IMAGE_FLAG, lazily, nonBlank, onRun, pairs, seconds, several, wholeNumber, withCaps } from "./arguments.ts";
import { declareIntegrations } from "./declare-integrations.ts";
import { declareCleanup, declareStarting, declareWork } from "./declare-runs.ts";

const BIND = ["--bind <address>", "also listen for TCP, at HOST:PORT, HOST or PORT", nonBlank] as const;
const ALL = ["--all", "for every attempt in the run's group"] as const;

export function declareCommands(program: Command, roles: Roles): void {
  declareStarting(program.commandsGroup("Run:"));
  declareSteering(program.commandsGroup("Steer:"));
  declareWatching(program.commandsGroup("Watch:"));
  declareWork(program.commandsGroup("Take the work:"));
  declareIntegrations(program.commandsGroup("Connect:"));
  declareCleanup(program.commandsGroup("Maintain:"));
  declareModels(program, roles);
  declareServer(program, roles);
  declareCompletion(program);
}

function declareCompletion(program: Command): void {
  const commands = (): Promise<typeof import("../commands/completion.ts")> => import("../commands/completion.ts");
  const shell = new Argument("<shell>").choices(["bash", "zsh", "fish"]);
  program
    .command("completion")
    .description("print a script that completes commands, runs, stages and workflows")
    .addArgument(shell)
    .action(lazily(async () => (await commands()).completion));
  program
    .command("__complete", { hidden: true })
    .addArgument(shell)
    .arguments("<line> [word]")
    .action(lazily(async () => (await commands()).completer(program)));
}

function refuseSubcommand(parent: Command, word: string): never {
  const names = parent.commands.map((command) => command.name());
  const meant = nearest(word, names);
  return parent.error(`error: unknown command '${word}'${meant ? `\n(Did you mean ${meant}?)` : ""}`);
}

function declareModels(program: Command, roles: Roles): void {
  const commands = (): Promise<typeof import("../commands/model.ts")> => import("../commands/model.ts");
  const model = program.command("model").description("list models, and try them");
  model
    .command("list", { isDefault: true })
    .description("list the known models, their prices, and whether each has its key")
    .option("-p, --provider <provider>", "only this provider's models", nonBlank)
    .option("-q, --query <text>", "only models whose name or alias contains this text", nonBlank)
    .allowExcessArguments()
    // As the default subcommand, `list` also receives any mistyped subcommand name.
    .hook("preAction", async ({ args: [word] }) => {
      if (word !== undefined) await refuseSubcommand(model, word);
    })
    .action(lazily(async () => (await commands()).list));
  model
    .command("test")
    .description("send a small request to each provider that has its key")
    .option("-p, --provider <provider>", "try all the models of this provider", nonBlank)
    .option("-m, --model <model>", "try this model", nonBlank)
    .option("-j, --jobs <count>", "how many models to test at once", wholeNumber(1), 4)
    .option("--deep", "also test that the model can call a tool")
    .action(lazily(async () => (await commands()).tester(roles)));
}

function declareSteering(program: Command): void {
  onRun(program, "steer", "send a correction to a running workflow")
    .argument("[text...]", "the correction; a final - reads stdin, as the text, an attachment or an image")
    .addOption(new Option("--interrupt", "stop what the agent is doing, and deliver now").conflicts("followUp"))
    .option("--follow-up", "deliver when the agent would otherwise finish its stage")
    .option("--stage <stage>", "only for NODE or NODE@VISIT, now or when it next runs", nonBlank)
    .option("--at <path:line>", "point at lines of a file, such as src/cart.ts:40-52; repeatable", several)
    .option(...IMAGE_FLAG)
    .addOption(
      new Option("--remember", "also save it as a rule of this repository").conflicts(["rememberUser", "image"]),
    )
    .addOption(new Option("--remember-user", "also save it as a rule for all of your repositories").conflicts("image"))
    .addOption(new Option(...ALL).conflicts("lines"))
    .option("--wait", "return when it is delivered (exit 0) or dropped (exit 1)")
    .option("--text-stdin", "read the text from stdin")
    .addOption(new Option("--lines", "send each line of stdin as its own steer").conflicts(["textStdin", "image"]))
    .action(lazily(async () => (await import("../commands/steer.ts")).steer));

  onRun(program, "steers", "list a run's steers, and whether each was delivered")
    .option("--withdraw <steer-id>", "take back a steer that has not been delivered", nonBlank)
    .addOption(new Option("--remember <steer-id>", "save a steer as a rule of this repository").conflicts("withdraw"))
    .addOption(
      new Option("--remember-user <steer-id>", "save it for all of your repositories").conflicts([
        "withdraw",
        "remember",
      ]),
    )
    .action(lazily(async () => (await import("../commands/steers.ts")).steers));

  program
    .command("rules")
    .description("list the saved corrections that every agent is told")
    .option("--remove <number>", "delete this rule", wholeNumber(1))
    .action(lazily(async () => (await import("../commands/rules.ts")).rules));

  const undoing = (): Promise<typeof import("../commands/undo.ts")> => import("../commands/undo.ts");
  onRun(program, "steps", "list a run's steps, with the files that each changed").action(
    lazily(async () => (await undoing()).steps),
  );
  onRun(program, "undo", "take back the agent's last steps, in its files and its conversation")
    .argument("[text...]", "a steer to go on with; without it, the agent is held")
    .option("--from <step>", "the first step to take back (default: the newest that changed files)", wholeNumber(1))
    .option("--force", "also take back other changes that overlap those steps")
    .action(lazily(async () => (await undoing()).undo));

  onRun(program, "answer", "answer the question that a run is waiting on")
    .argument("[answer...]", "an option's key or label, or free text where the question allows it")
    .option("--question <id>", "which question, if several are open", nonBlank)
    .option("--note <text>", "a remark for the next agent stage")
    .option("--by <name>", "who is answering, recorded unverified beside your own login", nonBlank)
    .action(lazily(async () => (await import("../commands/answer.ts")).answer));

  program
    .command("questions")
    .description("list the questions that are waiting, with the command that answers each")
    .argument("[run]", "only this run's questions")
    .action(lazily(async () => (await import("../commands/questions.ts")).questions));

  const controls = (): Promise<typeof import("../commands/controls.ts")> => import("../commands/controls.ts");
  onRun(program, "interrupt", "stop the agent, and hold it until a steer or an unpause")
    .option("--stage <stage>", "only this stage's agent", nonBlank)
    .action(lazily(async () => (await controls()).interrupt));
  onRun(program, "pause", "hold a run at its next round or stage")
    .option(...ALL)
    .action(lazily(async () => (await controls()).pause));
  withCaps(onRun(program, "unpause", "let a paused or interrupted run go on, or raise its cap"))
    .option(...ALL)
    .action(lazily(async () => (await controls()).unpause));
  onRun(program, "cancel", "end a run")
    .option(...ALL)
    .action(lazily(async () => (await controls()).cancel));
}

function declareWatching(program: Command): void {
  onRun(program, "attach", "watch a run, steer it and answer its questions").action(
    lazily(async () => (await import("../commands/attach.ts")).attach),
  );

  program
    .command("top")
    .description("watch all runs live, and steer, answer, pause or cancel any")
    .action(lazily(async () => (await import("../commands/top.ts")).top));

  program
    .command("web")
    .description("open the web app, or print a link that signs in once")
    .argument("[run]", "go to this run's page")
    .option(...BIND)
    .option("--no-open", "only print the link")
    .option("--phone", "print a QR code that signs in at your HTTPS proxy's address")
    .action(lazily(async () => (await import("../commands/web.ts")).web));

  onRun(program, "ask", "ask a read-only agent to explain a run")
    .argument("[question...]", "what to ask; - reads stdin. Continues the last conversation about the run")
    .option("--new", "begin a new conversation")
    .option("--model <model>", "begin a new conversation with this model", nonBlank)
    .option("--provider <provider>", "begin a new conversation with this provider", nonBlank)
    .action(lazily(async () => (await import("../commands/ask.ts")).ask));

  program
    .command("ps")
    .description("list unfinished runs, and those that ended in the last day")
    .option("-a, --all", "list every run")
    .option("-q, --ids", "print only ids")
    .option("--workflow <name>", "only runs of this workflow")
    .option("--label <key=value>", "only runs with this label; repeatable", pairs)
    .option("--before <time>", "only runs created before this date, or this long ago")
    .action(lazily(async () => (await import("../commands/ps.ts")).ps));

  onRun(program, "events", "print a run's events, one JSON object a line")
    .alias("logs")
    .option("-f, --follow", "keep printing until the run ends")
    .option("--live", "follow, and include streamed text and output")
    .option("-p, --pretty", "print a short, readable line for each event")
    .option("-n, --tail <count>", "only the last events", wholeNumber(0))
    .option("--since <time>", "only events after this time, or from this long ago, such as 42m")
    .action(lazily(async () => (await import("../commands/events.ts")).events));

  onRun(program, "wait", "wait for a run to end; exit 0 only if it succeeded")
    .option("--timeout <seconds>", "give up after this long", seconds)
    .option("--or-blocked", "also stop waiting, with exit code 3, when the run needs an answer or pauses itself")
    .addOption(new Option("--interval <ms>").hideHelp())
    .action(lazily(async () => (await import("../commands/wait.ts")).wait));
}

function declareServer(program: Command, roles: Roles): void {
  const commands = async (): Promise<ReturnType<typeof import("../commands/server.ts").serverCommands>> =>
    (await import("../commands/server.ts")).serverCommands(roles);
  const withFlags = (command: Command): Command =>
    command
      .option("--max-concurrent-runs <count>", "how many runs may work at once (default: 16)", wholeNumber(1))
      .option(...BIND);
  const withTimeout = (command: Command): Command =>
    command.option("--timeout <seconds>", "kill the supervisor if it has not stopped by then", seconds, 10);

  const server = program.command("server").description("manage the supervisor, which otherwise starts on demand");
  withFlags(server.command("start").description("start the supervisor; these flags apply until `server stop`"))
    .option("--foreground", "run in this terminal")
    .action(lazily(async () => (await commands()).start));
  withTimeout(server.command("stop").description("stop the supervisor, suspending its runs")).action(
    lazily(async () => (await commands()).stop),
  );
  withTimeout(withFlags(server.command("restart").description("restart the supervisor; runs carry on")))
    .option("--foreground", "run in this terminal")
    .action(lazily(async () => (await commands()).restart));
  server
    .command("status")
    .description("say whether the supervisor is running, without starting it")
    .action(lazily(async () => (await commands()).status));

  server
    .command("install")
    .description("write a systemd user unit or a launchd agent, so that the supervisor starts after a reboot")
    .action(lazily(async () => (await import("../commands/install.ts")).install));

  withFlags(program.command("supervisor", { hidden: true })).action(lazily(async () => (await commands()).daemon));
}
