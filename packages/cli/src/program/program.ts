import { codeOf, FabroError, messageOf, VERSION } from "@fabro/protocol";
import { Command, CommanderError, Option } from "commander";
import { EXIT, printProgress } from "../output.ts";
import type { Roles } from "../roles.ts";
import { nonBlank } from "./arguments.ts";
import { declareCommands } from "./declare-commands.ts";
import { withTextProtected } from "./text-arguments.ts";

function exitCodeFor(error: unknown, wantsJson: boolean): number {
  // Commander has printed its own message by now.
  if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT.ok : EXIT.usage;
  const isExpected = error instanceof FabroError;
  const hint = error instanceof Error && "path" in error ? ". Check that path and the directories above it." : "";
  const message = isExpected || codeOf(error) ? messageOf(error) + hint : `Internal error: ${messageOf(error)}`;
  if (wantsJson)
    printProgress(JSON.stringify({ error: { code: isExpected ? error.code : "internal_error", message } }));
  else printProgress(`error: ${message}`, "red");
  if (process.env.FABRO_DEBUG && error instanceof Error) printProgress(`${error.stack}`);
  return codeOf(error) === "usage" ? EXIT.usage : EXIT.failure;
}

function flushed(stream: NodeJS.WriteStream): Promise<unknown> {
  return new Promise((resolve) => stream.write("", resolve));
}

/** The program with all of its commands. A usage error is printed, and then thrown. */
export function createProgram(roles: Roles, wantsJson: boolean): Command {
  const program = new Command("fabro")
    .description("Runs coding-agent workflows in the background, and lets you correct them while they run.")
    .version(VERSION)
    .addOption(new Option("--json", "print JSON"))
    .addOption(new Option("--quiet", "print no progress"))
    .addOption(new Option("-v, --verbose", "also show all tool output"))
    .addOption(
      new Option("--server <url>", "use the supervisor at this URL, with FABRO_TOKEN, or at this socket").argParser(
        nonBlank,
      ),
    )
    .addOption(new Option("--debug").hideHelp())
    .addOption(new Option("--no-upgrade-check").hideHelp())
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      outputError: (text, write) =>
        write(wantsJson ? `${JSON.stringify({ error: { code: "usage", message: text.trim() } })}\n` : text),
    })
    .showHelpAfterError(wantsJson ? false : "Add --help to see how it is used.")
    .exitOverride();
  for (const flag of ["json", "quiet", "verbose"]) {
    if (/^(1|true|yes|on)$/i.test(process.env[`FABRO_${flag.toUpperCase()}`] ?? "")) program.setOptionValue(flag, true);
  }
  program.on("option:debug", () => Object.assign(process.env, { FABRO_DEBUG: "1" }));
  program.on("option:server", (server: string) => Object.assign(process.env, { FABRO_SERVER: server }));
  declareCommands(program, roles);
  return program;
}

/** Runs one command line, and exits. */
export async function runProgram(args: readonly string[], roles: Roles): Promise<never> {
  if (args.length === 1 && args[0] === "worker") return roles.worker();
  // A closed pipe, as with `| head`, is not an error, and must not stop a command halfway through a change.
  process.stdout.on("error", (error) => codeOf(error) === "EPIPE" || process.exit(EXIT.failure));
  process.stderr.on("error", () => {});

  const program = createProgram(roles, args.includes("--json"));
  if (args.length === 0 || args.some((word) => /^(?:-h|--help|help)$/.test(word)))
    (await import("./examples.ts")).addExamples(program);

  // Commander suggests a near name for `fabro TYPO` but not for `fabro help TYPO`, so parse the latter as the former.
  const isHelpOnUnknown =
    args[0] === "help" &&
    /^\w/.test(args[1] ?? "") &&
    !program.commands.some((command) => [command.name(), command.alias(), "help"].includes(args[1] ?? ""));
  try {
    await program.parseAsync(withTextProtected(program, isHelpOnUnknown ? args.slice(1, 2) : args), { from: "user" });
  } catch (error) {
    process.exitCode = exitCodeFor(error, program.opts().json === true);
  }
  await Promise.all([flushed(process.stdout), flushed(process.stderr)]);
  return process.exit();
}
