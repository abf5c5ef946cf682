// A repository and a home with each kind of file in which people set up Claude Code.
import { MCP_SERVER } from "./world.ts";

const [node, server] = JSON.parse(MCP_SERVER);
const skill = (name, more = "") => `---\nname: ${name}\ndescription: About-${name}\n${more}---\nBody of ${name}.`;

/** Each instruction file holds one word of this form. */
export const marksIn = ({ raw }) => [...new Set(raw.match(/MARK_[A-Z_]+/g))].sort();
export const skillsIn = ({ raw }) => [...new Set(raw.match(/About-[\w-]+/g))].sort();

export const MARKS_AT_START = "DOT_CLAUDE IMPORT IMPORT_OF_IMPORT LOCAL PROJECT RULE USER USER_IMPORT USER_RULE"
  .split(" ")
  .map((name) => `MARK_${name}`);

/** Each with whether the settings deny it. */
export const COMMANDS = [
  ["touch allowed", false],
  ["touch forbidden-file", true],
  ["true && touch forbidden-too", true],
  ["mkdir by-user", true],
  ["mkdir by-local", true],
  ["cat secrets/plan.txt", true],
  ["cat src/api/users.ts", false],
];

export function writeClaudeSetup(world) {
  const deny = (...rules) => JSON.stringify({ permissions: { deny: rules } });
  for (const [path, text] of Object.entries({
    "CLAUDE.md": "MARK_USER, and @~/notes/style.md",
    "../notes/style.md": "MARK_USER_IMPORT",
    "rules/mine.md": "MARK_USER_RULE",
    "skills/personal/SKILL.md": skill("personal"),
    "settings.json": deny("Bash(mkdir by-user)"),
  }))
    world.write(`../.claude/${path}`, text);
  world.commit({
    ".gitignore": "CLAUDE.local.md\n.claude/settings.local.json\n",
    "CLAUDE.md": "MARK_PROJECT\n\nSee @docs/guide.md and not `@docs/code.md`\n\n<!-- MARK_COMMENT -->\n",
    "docs/guide.md": "MARK_IMPORT @more.md @../CLAUDE.md",
    "docs/more.md": "MARK_IMPORT_OF_IMPORT",
    "docs/code.md": "MARK_IN_CODE",
    "CLAUDE.local.md": "MARK_LOCAL",
    ".claude/CLAUDE.md": "MARK_DOT_CLAUDE",
    ".claude/rules/team/always.md": "MARK_RULE",
    ".claude/rules/api.md": '---\npaths:\n  - "src/api/**/*.{ts,tsx}"\n---\nMARK_SCOPED',
    ".claude/rules/web.md": '---\npaths:\n  - "web/**"\n---\nMARK_OTHER_SCOPE',
    "src/CLAUDE.md": "MARK_NESTED",
    "src/api/users.ts": "export {};\n",
    "secrets/plan.txt": "the-hidden-plan\n",
    ".claude/skills/deploy/SKILL.md": skill("deploy"),
    ".claude/skills/manual/SKILL.md": skill("manual", "disable-model-invocation: true\n"),
    ".claude/commands/review.md":
      "---\ndescription: About-review\nargument-hint: [pr] [tone]\n---\nReview $ARGUMENTS closely.",
    ".claude/settings.json": deny("Read(./secrets/**)", "Bash(touch forbidden*)", "mcp__tools__hang"),
    ".claude/settings.local.json": deny("Bash(mkdir by-local:*)"),
    ".mcp.json": JSON.stringify({
      mcpServers: { tools: { command: node, args: [server], env: { COLOUR: `\${SHADE:-blue}` } } },
    }),
  });
}
