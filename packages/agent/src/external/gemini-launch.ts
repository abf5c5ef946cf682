import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PROGRAM_DEFAULT_MODEL, shellQuote } from "@fabro/protocol";
import { parse, stringify } from "smol-toml";
import { credentialRemover } from "./credential-remover.ts";
import { type ExternalSession, type Host, mustAskFirst } from "./external-agent.ts";
import type { Program } from "./program.ts";
import { SECRET_NAME, SECRET_REFUSAL, TEMPLATE_ENDINGS } from "./secret-files.ts";

/** Above what `tools.allowed` and a trusted MCP server get, and below `tools.exclude`. */
const ASK_PRIORITY = 360;
const READERS = ["read_file", "read_many_files", "grep_search"];
const BOOKKEEPING = ["update_topic", "write_todos", "complete_task", "get_internal_docs"];

type Rule = Record<string, unknown>;

/** The rules in the user's policy files, which `--policy` would leave out. */
function ownRules({ env }: ExternalSession): Rule[] {
  const directory = join(env.GEMINI_CLI_HOME ?? env.HOME ?? "/", ".gemini", "policies");
  const names = existsSync(directory) ? readdirSync(directory).filter((name) => name.endsWith(".toml")) : [];
  return names.flatMap((name) => {
    try {
      return (parse(readFileSync(join(directory, name), "utf8")).rule ?? []) as Rule[];
    } catch {
      // Gemini CLI skips such a file too.
      return [];
    }
  });
}

/** Raises the user's rules above fabro's ask rules, in their own order, so that what they deny stays denied. */
function withHigherPriority(rules: Rule[]): Rule[] {
  const priorities = [...new Set(rules.map(({ priority }) => Number(priority)))].sort((a, b) => a - b);
  const lowest = (priority: number): number => ASK_PRIORITY + 2 + priorities.indexOf(priority);
  return rules.map((rule) => ({ ...rule, priority: Math.max(Number(rule.priority), lowest(Number(rule.priority))) }));
}

/** Without a pattern, Gemini CLI runs the commands that it thinks are safe without asking, whatever the rule says. */
function asking(rule: Rule): Rule {
  const hasPattern = rule.argsPattern ?? rule.commandPrefix ?? rule.commandRegex;
  return { ...rule, decision: "ask_user", ...(!hasPattern && { argsPattern: "." }) };
}

function policyOf(session: ExternalSession): Rule[] {
  if (!session.hasTools) return [{ toolName: "*", decision: "deny", priority: 999 }];
  const naming = (name: string): string => `"(?:file_path|dir_path|include\\w*)":\\[?"(?:[^"]*/)?(?:${name})"`;
  const template = naming(`\\.env[\\w.-]*(?:${TEMPLATE_ENDINGS.join("|")})`);
  const secretRules: Rule[] = [
    {
      toolName: READERS,
      argsPattern: naming(SECRET_NAME),
      decision: "deny",
      priority: 998,
      denyMessage: SECRET_REFUSAL,
    },
    { toolName: READERS, argsPattern: template, decision: mustAskFirst(session) ? "ask_user" : "allow", priority: 999 },
    asking({ toolName: "run_shell_command", argsPattern: SECRET_NAME, priority: ASK_PRIORITY }),
  ];
  const own = withHigherPriority(ownRules(session));
  if (!mustAskFirst(session)) return [...secretRules, ...own];
  return [
    ...secretRules,
    ...own.map((rule) => (rule.decision === "deny" ? rule : asking(rule))),
    asking({ toolName: "*", priority: ASK_PRIORITY }),
    // A pattern matches no call that has no arguments.
    { toolName: "*", decision: "ask_user", priority: ASK_PRIORITY - 1 },
    { toolName: BOOKKEEPING, decision: "allow", priority: ASK_PRIORITY + 1 },
    // A sub-agent's calls never reach an ACP client.
    { toolName: "invoke_agent", decision: "deny", priority: 999 },
  ];
}

export function launchGemini({ session, launch, baseUrl, paidBy }: Host): Promise<Program> {
  const { model } = session.choice;
  const policy = stringify({ rule: policyOf(session) });
  // The shell writes the file, so that it is there inside a sandbox too.
  const directory = `"\${GEMINI_CLI_HOME:-$HOME}"/.gemini/tmp`;
  const path = `${directory}/fabro-${createHash("sha256").update(policy).digest("hex").slice(0, 16)}.toml`;
  const write = `mkdir -p ${directory} && draft=$(mktemp ${path}.XXXXXX) && printf %s "$FABRO_GEMINI_POLICY" >"$draft" && mv "$draft" ${path}`;
  const flags = `--acp --policy ${path}${model === PROGRAM_DEFAULT_MODEL ? "" : ` --model ${shellQuote(model)}`}`;
  return launch(`${write} && exec gemini ${flags}`, {
    FABRO_GEMINI_POLICY: policy,
    // Each run has a new worktree, and Gemini CLI would ask whether to trust it.
    GEMINI_CLI_TRUST_WORKSPACE: "true",
    ...credentialRemover("BASH_ENV", "GEMINI_API_KEY", session),
    ...(baseUrl && { GOOGLE_GEMINI_BASE_URL: baseUrl }),
    // Where a login is sent, which the environment or a repository's `.env` could otherwise change.
    ...(paidBy === "login" && { CODE_ASSIST_ENDPOINT: "https://cloudcode-pa.googleapis.com" }),
  });
}
