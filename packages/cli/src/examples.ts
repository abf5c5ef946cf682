import type { Command } from "commander";

const EXAMPLES: Record<string, string[]> = {
  fabro: [
    "fabro init",
    'fabro run implement --goal "add a --since flag"',
    'fabro steer last "use the new fixtures"',
    "fabro top",
  ],
  init: ["fabro init", 'fabro init --test "make check"'],
  run: [
    'fabro run implement --goal "add a --since flag"',
    "fabro run review.fabro -I branch=main --max-cost 5",
    "fabro run implement --name api -d  # in the background",
  ],
  exec: ['fabro exec "fix the failing test"', 'git diff | fabro exec "review this" - --permissions read-only'],
  create: ["fabro create implement --name tonight"],
  start: ["fabro start tonight"],
  resume: ["fabro resume last"],
  continue: ['fabro continue last "now add tests for it"'],
  fork: ["fabro fork last --list", "fabro fork last plan@2"],
  rewind: ["fabro rewind last --list", "fabro rewind last @3"],
  validate: ["fabro validate implement", "fabro validate review.fabro --json"],
  preflight: ["fabro preflight implement --backend cli"],
  graph: ["fabro graph implement -o implement.svg"],
  steer: [
    'fabro steer last "use the new fixtures" --wait',
    'echo "stop, wrong file" | fabro steer last --interrupt',
    'git diff | fabro steer last "revert this" -',
    "fabro steer last -- run pytest -v again  # after --, nothing is a flag",
  ],
  steers: ["fabro steers last", "fabro steers last --withdraw 01JF3Q8Z5M4X7W2K9R6T1V0B8C"],
  answer: ["fabro answer last approve", 'fabro answer last R --note "keep the old flag working"'],
  questions: ["fabro questions", "fabro questions last --json"],
  interrupt: ["fabro interrupt last", "fabro interrupt last --stage review"],
  pause: ["fabro pause last"],
  unpause: ["fabro unpause last", "fabro unpause last --max-cost 20"],
  cancel: ["fabro cancel last"],
  attach: ["fabro attach last", "fabro attach api --verbose"],
  top: ["fabro top"],
  web: ["fabro web", "fabro web last", "fabro web --bind 8080 --no-open"],
  ask: ['fabro ask last "why did the review fail?"', 'fabro ask last --new "what has it changed so far?"'],
  ps: ["fabro ps", "fabro ps -a --workflow implement", "fabro ps --label team=api --json"],
  events: ["fabro events last --pretty -f", "fabro events last --since 10m | jq -r .event"],
  wait: ["fabro wait last && fabro apply last", "fabro wait api --timeout 600"],
  path: ["fabro path last"],
  diff: ["fabro diff last --stat", "fabro diff last | less"],
  apply: ["fabro apply last"],
  inspect: ["fabro inspect last"],
  dump: ["fabro dump last -o /tmp/run"],
  doctor: ["fabro doctor"],
  archive: ["fabro archive api 01JF3Q8Z"],
  unarchive: ["fabro unarchive api"],
  rm: ["fabro rm api", "fabro rm --force last  # also if its work was never applied"],
  system: ["fabro system prune"],
  "system prune": ["fabro system prune  # only says what would go", "fabro system prune --older-than 7d --yes"],
  model: ["fabro model list", "fabro model test"],
  "model list": ["fabro model list", "fabro model list -q sonnet"],
  "model test": ["fabro model test", "fabro model test -m sonnet --deep"],
  server: ["fabro server status", "fabro server restart"],
  "server start": ["fabro server start --max-concurrent-runs 4"],
  "server stop": ["fabro server stop"],
  "server restart": ["fabro server restart"],
  "server status": ["fabro server status --json"],
  "server install": ["fabro server install"],
  completion: [
    'eval "$(fabro completion bash)"  # in ~/.bashrc',
    'eval "$(fabro completion zsh)"  # in ~/.zshrc, after compinit',
    "fabro completion fish | source  # in ~/.config/fish/config.fish",
  ],
};

export function addExamples(command: Command, path: readonly string[] = []): void {
  const examples = EXAMPLES[path.join(" ") || "fabro"];
  if (examples)
    command.addHelpText("after", ["", "Examples:", ...examples.map((example) => `  ${example}`)].join("\n"));
  for (const child of command.commands) addExamples(child, [...path, child.name()]);
}
