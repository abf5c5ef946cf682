import assert from "node:assert/strict";
import { test } from "node:test";
import { createProgram } from "./program.ts";
import { withTextProtected } from "./text-arguments.ts";

const wordsOf = (line) => line.match(/"[^"]*"|'[^']*'|\S+/g).map((word) => word.replace(/^(["'])(.*)\1$/, "$2"));

/** The text and the options that a command gets from this line, or else the usage error. */
function parse(line) {
  const program = createProgram({}, false);
  let result = {};
  for (const command of [program, ...program.commands]) command.configureOutput({ writeErr() {}, outputError() {} });
  for (const command of program.commands)
    command.action(() => {
      result = { text: command.processedArgs.findLast(Array.isArray)?.join(" "), ...command.optsWithGlobals() };
    });
  try {
    program.parse(withTextProtected(program, wordsOf(line)), { from: "user" });
    return result;
  } catch ({ message }) {
    return { error: message };
  }
}

test("a text arrives whole, with the options that stand outside it", () => {
  for (const [line, text, options = {}] of [
    ["steer last run pytest -v again", "run pytest -v again"],
    ["steer last try df -h", "try df -h"],
    ["steer last python -V", "python -V"],
    ['steer last "-Very wrong"', "-Very wrong"],
    ['steer last "- use the fixtures"', "- use the fixtures"],
    ['steer last "--verbose=1 is too noisy" --follow-up', "--verbose=1 is too noisy", { followUp: true }],
    [
      'steer last "check node --version" -v --follow-up --stage work',
      "check node --version",
      { verbose: true, followUp: true, stage: "work" },
    ],
    ["--quiet steer --follow-up last then the docs", "then the docs", { quiet: true, followUp: true }],
    ["steer last -- npm test -- --watch", "npm test -- --watch"],
    ['answer last approve --note "-v is broken"', "approve", { note: "-v is broken" }],
  ]) {
    const { upgradeCheck: _default, ...parsed } = parse(line);
    assert.deepEqual(parsed, { text, ...options }, line);
  }
  assert.equal(parse('create flow.fabro --goal "-Very slow tests"').goal, "-Very slow tests");
});

test("a word that could be an option is refused, with the advice to quote it", () => {
  for (const line of [
    "steer last use --verbose",
    "steer last use --json",
    "exec add --dry-run",
    "steer last --version",
    "steer last stop that now --interrupt",
    "steer last --force is wrong",
    "answer last use the --json flag",
    "steer last -v is the flag to use",
    "continue last run docker compose up -d",
    "ask last what does --new do",
    "exec document the --dry-run flag",
    "exec explain git --help",
    "run flow.fabro --goal check node --version",
  ])
    assert.match(parse(line).error, /in quotes/, line);
  assert.match(parse("answer last R --note one --note two").error, /given twice/);
  assert.match(parse('steer last "stop now" --interupt').error, /Did you mean --interrupt/);
});

test("the refusal shows a command that sends every word", () => {
  for (const text of ["check node --version", "rerun with --verbose", "run npm test -- --watch", "--force is wrong"])
    assert.equal(parse(/^ {2}fabro (.*)/m.exec(parse(`steer last ${text}`).error)[1]).text, text);
  assert.match(
    parse("exec fix this --max-cost 1").error,
    /them:\n {2}fabro exec --max-cost 1 'fix this'\nOr, .*\n {2}fabro exec 'fix this --max-cost 1'/,
  );
  assert.match(parse("answer last R --note split the migration").error, /R --note 'split the migration'$/);
});
