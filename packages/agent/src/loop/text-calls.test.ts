import assert from "node:assert/strict";
import { test } from "node:test";
import { hasCallAsText } from "./text-calls.ts";

const TOOLS = ["shell", "read_file"];

test("a call is recognised in the forms that models write", () => {
  for (const reply of [
    '<tool_call>\n{"name": "shell", "arguments": {"command": "ls"}}\n</tool_call>',
    "I will list them.\n\n<function=shell>\n<parameter=command> ls",
    'Let me look: <function_calls><invoke name="read_file"></invoke></function_calls>',
    '[TOOL_CALLS]shell{"command": "ls"}',
    "<｜tool▁calls▁begin｜>shell",
    'I will run it.\n```json\n{"name": "shell", "arguments": {"command": "ls"}}\n```',
    '[{"name": "read_file", "parameters": {"file_path": "a"}}]',
    '{"name": "WebSearch", "arguments": {"query": "x"}}',
    '```tool_code\nprint(default_api.shell(command="ls"))\n```',
  ])
    assert.ok(hasCallAsText(reply, TOOLS), reply);
});

test("a reply that talks about calls, or ends in other JSON, is an answer", () => {
  for (const reply of [
    "The parser now accepts `<tool_call>` and `</tool_call>`",
    "It parses this:\n```xml\n<tool_call>\nx\n</tool_call>\n```",
    'I sent {"name": "shell", "arguments": {}} and it worked.\n{"outcome": "succeeded"}',
    '{"name": "resize", "parameters": {"width": 3}}',
    "Call it as\nresize(width=3)",
  ])
    assert.ok(!hasCallAsText(reply, TOOLS), reply);
});
