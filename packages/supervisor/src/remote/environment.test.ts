import assert from "node:assert/strict";
import { test } from "node:test";
import { environmentToSend } from "./environment.ts";

const KEYS = "ANTHROPIC_API_KEY ANTHROPIC_ADMIN_KEY CLAUDE_CODE_OAUTH_TOKEN OPENAI_API_KEY GEMINI_API_KEY".split(" ");
const ENV = {
  ...Object.fromEntries(KEYS.map((name) => [name, `value-of-${name}`])),
  AWS_SECRET_ACCESS_KEY: "/begins+With/aSlash0123456789abcdefghijk",
};

function sentWith(settings) {
  const graph = { name: "", attrs: {}, nodes: [{ id: "work", kind: "agent", attrs: {} }], edges: [] };
  return Object.keys(environmentToSend({ settings, graph }, ENV)).filter((name) => name in ENV);
}

test("each agent is sent the credentials of its own provider, and no others", () => {
  const using = (provider) => ({ resolved_models: { work: { provider, model: "any" } } });
  assert.deepEqual(sentWith(using("anthropic")), ["ANTHROPIC_API_KEY"]);
  assert.deepEqual(sentWith(using("bedrock")), ["AWS_SECRET_ACCESS_KEY"]);
  assert.deepEqual(sentWith({ backend: "cli" }), ["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"]);
  assert.deepEqual(sentWith({ backend: "cli", default_program: "codex" }), ["OPENAI_API_KEY"]);
  assert.deepEqual(sentWith({ backend: "acp", acp_command: "agent" }), []);
});
