import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { FabroError, shellQuote } from "@fabro/protocol";
import { realPathOf } from "@fabro/system";
import { quote } from "@fabro/workflow";
import { findTestCommand } from "../checks/test-command.ts";
import { type GlobalOptions, printEither, printProgress } from "../output.ts";
import { load } from "../submit/submission.ts";
import { isInsideRun } from "../submit/trust/check.ts";
import { recordConsent } from "../submit/trust/consent.ts";

const WORKFLOW = ".fabro/workflows/implement";

const graphFor = (command: string): string => `digraph Implement {
    goal = "Make the tests pass"

    start [shape=Mdiamond]
    exit  [shape=Msquare]

    implement [prompt="Do what the goal asks, and add or update the tests that cover it.", on_failure=exit]
    verify    [script=${quote(command)}, goal_gate=true, retry_target=fix]
    fix       [prompt="The tests failed. Find the cause and fix it. Do not weaken a test.", max_visits=3]

    start -> implement -> verify
    verify -> exit [condition="outcome=succeeded"]
    verify -> fix
    fix -> verify
}
`;

const projectFor = (copy: readonly string[]): string => `_version = 1

[run.limits]
# A run pauses once it has spent this many dollars. To go on: fabro unpause RUN --max-cost USD
max_cost = 20

[run.workspace]
# A run works in its own copy of the repository. Of the ignored paths, it gets .env*, node_modules and Python virtual
# environments. This list replaces those, and matches at any depth.
${copy.length > 0 ? "" : "# "}copy = ${JSON.stringify([".env*", "node_modules", ".venv", ...copy]).replaceAll(",", ", ")}
`;

export async function init(options: GlobalOptions & { test?: string }): Promise<void> {
  const detected = findTestCommand();
  const command = options.test ?? detected?.command;
  const graph = join(WORKFLOW, "workflow.fabro");
  if (existsSync(graph))
    throw new FabroError(
      "already_exists",
      `${graph} is already there, and was left as it is. Run it with: fabro run implement`,
    );
  const placeholder = `echo 'Put your test command in ${graph}' >&2; exit 1`;
  const wanted = {
    ".fabro/project.toml": projectFor(detected?.copy ?? []),
    [join(WORKFLOW, "workflow.toml")]: '_version = 1\n\n[workflow]\ngraph = "workflow.fabro"\n',
    [graph]: graphFor(command ?? placeholder),
  };
  const files = Object.entries(wanted).filter(([path]) => !existsSync(path));
  for (const [path, text] of files) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { flag: "wx" });
  }
  const paths = files.map(([path]) => path);
  // Trust only the files written here. Those that already existed came with the repository.
  const written = paths.map(realPathOf);
  if (!isInsideRun()) recordConsent(load(graph, {}).requests.filter(({ file }) => written.includes(file)));
  const lines = [
    ...paths.map((path) => `Wrote ${path}`),
    ...(command ? [`The workflow verifies with: ${command}`] : []),
    'Next: fabro run implement --goal "what to build"',
    ...(command ? [`Or for one task: fabro exec "what to build" --verify ${shellQuote(command)}`] : []),
  ];
  printEither(options, { workflow: "implement", test_command: command ?? null, files: paths }, lines.join("\n"));
  if (!command) printProgress(`No test command was found. Put yours in ${graph}`, "yellow");
}
