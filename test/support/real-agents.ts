// The real claude, codex, gemini and opencode, against the loopback model. scripts/with-agents.sh provides them.
import { API_KEY } from "./model-server.ts";
import { ONE_AGENT, scenario, workflow } from "./world.ts";

export const AGENTS_PATH = process.env.FABRO_TEST_AGENTS;

export const AGENTS = {
  claude: {
    provider: "anthropic",
    shell: (command) => ["Bash", { command }],
    read: (file_path) => ["Read", { file_path }],
    search: (pattern) => ["Grep", { pattern, output_mode: "content" }],
  },
  codex: {
    provider: "openai",
    shell: (cmd) => ["exec_command", { cmd }],
    read: (path) => ["exec_command", { cmd: `sed -n 1,20p '${path}'` }],
  },
  gemini: {
    provider: "gemini",
    shell: (command) => ["run_shell_command", { command }],
    read: (file_path) => ["read_file", { file_path }],
  },
};
export const AGENT_PROVIDERS = Object.values(AGENTS).map(({ provider }) => provider);

/** Has the model call the shell tool of whichever agent is asking. */
export function callShell(request, command) {
  const { shell } = Object.values(AGENTS).find(({ provider }) => provider === request.wire);
  request.tool(...shell(command)).finish();
}

/** Has the model make each call in turn and then finish, and gives its last request. */
export async function makeCalls(world, start, calls) {
  let last = null;
  world.model.respond = (request) => {
    // opencode asks for a title.
    if (request.toolNames.length === 0) return request.say("A title");
    last = request;
    // A refusal may restart the turn, so the history tells how far the agent is.
    const recapped = timesIn(request, "CALL ");
    const call = calls[request.toolResults.length + recapped];
    return call ? request.tool(...call).finish() : request.say("Done.");
  };
  await (await start()).succeeded();
  return last;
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

/** Gives Claude Code a login, and makes the loopback model its provider by its own settings, not as a gateway. */
export function logInToClaude(world) {
  world.env.CLAUDE_CODE_OAUTH_TOKEN = API_KEY;
  delete world.env.ANTHROPIC_BASE_URL;
  world.write("../.claude/settings.json", JSON.stringify({ env: { ANTHROPIC_BASE_URL: world.model.url } }));
}

/** With the program's own default model. */
export const startOn = (world, program, ...args) =>
  world.start(ONE_AGENT, ["--backend", "cli", "--provider", AGENTS[program].provider, ...args]);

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

/** Starts a run of `opencode acp`, which talks to the loopback model and fetches nothing. */
export function startOpencode(world, args = [], prompt = "Work") {
  const anthropic = { options: { baseURL: `${world.model.url}/v1`, apiKey: API_KEY } };
  const config = { model: "anthropic/claude-sonnet-4-5", enabled_providers: ["anthropic"], provider: { anthropic } };
  const off = ["AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"];
  const env = {
    ...Object.fromEntries(off.map((name) => [`OPENCODE_DISABLE_${name}`, "1"])),
    OPENCODE_PURE: "1",
    npm_config_offline: "true",
  };
  world.write("../.config/opencode/opencode.json", JSON.stringify({ ...config, share: "disabled" }));
  const work = `work [prompt="${prompt}", backend=acp, acp.command="opencode acp"]`;
  return world.start(workflow(`${work}; start -> work -> exit`), args, { env });
}

/** Answers a request for a title itself. */
export async function nextRequest(world) {
  for (;;) {
    const request = await world.model.next();
    if (request.toolNames.length > 0) return request;
    request.say("A title");
  }
}
