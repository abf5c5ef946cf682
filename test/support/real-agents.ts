// The real claude, codex and gemini, against the loopback model. scripts/with-agents.sh provides them.
import { ONE_AGENT, scenario } from "./world.ts";

export const AGENTS_PATH = process.env.FABRO_TEST_AGENTS;

export const AGENTS = {
  claude: { provider: "anthropic", model: "claude-sonnet-4-5", shell: (command) => ["Bash", { command }] },
  codex: { provider: "openai", model: "gpt-5.4", shell: (cmd) => ["exec_command", { cmd }] },
  gemini: { provider: "gemini", model: "gemini-2.5-pro", shell: (command) => ["run_shell_command", { command }] },
};
export const AGENT_PROVIDERS = Object.values(AGENTS).map(({ provider }) => provider);

/** Has the model call the shell tool of whichever agent is asking. */
export function callShell(request, command) {
  const { shell } = Object.values(AGENTS).find(({ provider }) => provider === request.wire);
  request.tool(...shell(command)).finish();
}

/** How often the model is told `text` in this request. */
export const timesIn = (request, text) => JSON.stringify(request.history).split(text).length - 1;

/** Puts the programs on the PATH, and turns off their updates and telemetry. */
export function equip(world) {
  Object.assign(world.env, {
    PATH: `${AGENTS_PATH}:${world.env.PATH}`,
    SHELL: "/bin/bash",
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  });
  world.write(
    "../.codex/config.toml",
    "check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures = { plugins = false, apps = false }\n",
  );
  const gemini = {
    general: { enableAutoUpdate: false, enableAutoUpdateNotification: false },
    privacy: { usageStatisticsEnabled: false },
    security: { auth: { selectedType: "gemini-api-key" } },
  };
  world.write("../.gemini/settings.json", JSON.stringify(gemini));
  // What these programs send is their makers' business.
  world.model.isStrict = false;
}

export const startOn = (world, program, ...args) =>
  world.start(ONE_AGENT, ["--backend", "cli", "--model", AGENTS[program].model, ...args]);

/** Settings with a hook that blocks any call whose input has the word "hooked". */
export const GUARD = `[[run.hooks]]\nevent = "pre_tool_use"\nscript = "if grep -q hooked; then echo not-that-one; exit 2; fi"`;

export const responseOf = (run) => run.named("stage.completed")[1].properties.response;

export function withAgents(name, body, options = {}) {
  const equipped = (world) => {
    equip(world);
    return body(world);
  };
  const skip = !AGENTS_PATH && "it needs the real programs: npm run test:agents";
  scenario(name, equipped, { providers: AGENT_PROVIDERS, timeout: 120_000, skip, ...options });
}
