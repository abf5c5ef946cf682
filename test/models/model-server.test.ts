import assert from "node:assert/strict";
import { test } from "node:test";
import { FORMATS, rawClient } from "../support/raw-requests.ts";

const thenCall = (request) => request.think("hmm", "sig").shell("true");

for (const wire of Object.keys(FORMATS)) {
  test(`${wire}: a correct history is taken, and read like any other`, async (context) => {
    const { takes, go, user, said, calls, results, model } = await rawClient(context, wire);
    const steer = "[Operator steering]: stop";
    const request = await takes(go, said("Hi"), user("On"), calls(["a", "b"]), results(["a", "b"]), user(steer));
    assert.deepEqual(
      [request.wire, request.model, request.system, request.toolNames, request.prompt, request.rounds],
      [wire, model, "Be brief", ["shell"], "Go", 2],
    );
    assert.deepEqual(
      [request.userTexts, request.assistantTexts, request.steers, request.toolResults],
      [["Go", "On", steer], ["Hi"], ["stop"], ["a", "b"].map((tool_use_id) => ({ tool_use_id, content: "ok" }))],
    );
    assert.deepEqual([request.history.at(-1), JSON.parse(request.raw)], [user(steer), request.body]);
  });

  test(`${wire}: unpaired calls, bad ids and empty content are refused`, async (context) => {
    const { refuses, go, said, empty, calls, results } = await rawClient(context, wire);
    await refuses(/followed by/, go, calls(["a"]), go);
    await refuses(/followed by/, go, calls(["a", "b"]), results(["a"]));
    await refuses(/followed by/, go, calls(["a"]), results(["b"]));
    await refuses(/followed by/, go, calls(["a"]), results(["a", "a"]));
    await refuses(/followed by/, go, calls(["a"]), go, results(["a"]));
    await refuses(/followed by/, go, results(["a"]));
    await refuses(/used twice/, go, calls(["a"]), results(["a"]), calls(["a"]), results(["a"]));
    const id = { anthropic: "functions.shell:0", openai: "a".repeat(65), gemini: "" }[wire] ?? "a".repeat(41);
    await refuses(/does not match/, go, calls([id]), results([id]));
    await refuses(/not an? (object|string)/, go, calls(["a"], { input: [] }), results(["a"]));
    await refuses(/empty content|no output|not an object/, go, calls(["a"]), results(["a"], { is_error: true }));
    await refuses(/empty content/, empty);
    await refuses(/malformed/, null);
    if (wire !== "openai") await refuses(/last message/, go, said("Hi"));
  });
}

for (const [wire, model, badKey, tooLong, outOfQuota] of [
  ["anthropic", undefined, 401, /^400.*prompt is too long/, /^400.*credit balance/],
  ["openai", undefined, 401, /^200.*context_length_exceeded/s, /^429.*insufficient_quota/],
  ["gemini", undefined, 400, /^400.*input token count/, /^429.*PerDay/],
  ["openai_compatible", undefined, 401, /^400.*context_length_exceeded/, /^429.*insufficient_quota/],
  ["openai_compatible", "deepseek-v4-pro", 401, /^400.*maximum context length/, /^402.*Insufficient Balance/],
  ["openai_compatible", "kimi-k2.5", 401, /^400.*model token limit/, /^429.*exceeded_current_quota_error/],
]) {
  test(`${model ?? wire} has its own errors`, async (context) => {
    const { post, go, server } = await rawClient(context, wire, model);
    const answered = async (answer) => Object.values(await post([go], { answer })).join(" ");
    assert.equal((await post([go], { key: "wrong" })).status, badKey);
    assert.match(await answered((request) => request.tooLong()), tooLong);
    assert.match(await answered((request) => request.outOfQuota()), outOfQuota);
    assert.match(await answered((request) => request.delta("half").errorInStream("busy")), /^200.*half.*error.*busy/s);
    assert.deepEqual(server.violations, []);
  });
}

test("anthropic: the user speaks first, and results come before text", async (context) => {
  const { refuses, go, user, said, calls, results } = await rawClient(context, "anthropic");
  await refuses(/first message/, said("Hi"), go);
  const late = user([{ type: "text", text: "Go" }, ...results(["a"])[0].content]);
  await refuses(/text comes before/, go, calls(["a"]), late);
});

test("anthropic: thinking comes back unchanged with the calls of the turn in progress", async (context) => {
  const { takes, refuses, issue, go, said, calls, results } = await rawClient(context, "anthropic");
  const ids = await issue((request) => request.think("hmm", "sig").tool("shell", {}).shell("true"), "toolu");
  const round = (fields) => [
    ...calls(ids, { before: fields ? [{ type: "thinking", thinking: "hmm", signature: "sig", ...fields }] : [] }),
    ...results(ids),
  ];
  await takes(go, round({}));
  await takes(go, round(), said("Done."), go);
  await refuses(/lacks the thinking/, go, round());
  await refuses(/lacks the thinking/, go, round(), calls(["b"]), results(["b"]));
  await refuses(/never issued/, go, round({ thinking: "other" }));
  await refuses(/never issued/, go, round({ signature: "other" }), said("Done."), go);
});

test("openai: reasoning comes back encrypted, and with what followed it", async (context) => {
  const { takes, refuses, issue, go, said, calls, results } = await rawClient(context, "openai");
  const answer = (request) => request.think("hmm", "sig").delta("Hi").shell("true");
  const [rs, msg, fc, call] = await issue(answer, "(rs|msg|fc|call)");
  const reasoning = { type: "reasoning", id: rs, summary: [], encrypted_content: "sig" };
  const message = { ...said("Hi"), id: msg };
  const round = (id) => [...calls([call], { id }), ...results([call])];
  assert.equal((await takes(go, reasoning, message, round(fc))).rounds, 1);
  await takes(go, reasoning, said("Hi"), round());
  await takes(go, { ...reasoning, id: undefined }, said("Hi"), round());
  await takes(go, said("Hi"), round());
  await refuses(/lacks its encrypted_content/, go, { ...reasoning, encrypted_content: null }, message, round());
  await refuses(/never issued/, go, { ...reasoning, encrypted_content: "other" }, message, round());
  await refuses(/item that followed/, go, reasoning, go);
  await refuses(/item that followed/, go, reasoning, round());
  await refuses(/item_reference/, go, { type: "item_reference", id: msg }, go);
  await refuses(/lacks its reasoning/, go, message, round());
  await refuses(/lacks its reasoning/, go, round(fc));
  await refuses(/prefix fc/, go, round(call));
  await refuses(/item id .* twice/, go, reasoning, message, message, round());
});

test("gemini: each step of the current turn has its signature", async (context) => {
  const { takes, refuses, issue, go, calls, results } = await rawClient(context, "gemini");
  const answer = (request) => request.tool("shell", {}).shell("true");
  const [first, signature, second] = await issue(answer, "(gemini|signature)");
  const round = (signature) => [...calls([first, second], { signature }), ...results([first, second])];
  await takes(go, round(signature), calls(["foreign"]), results(["foreign"]));
  await takes(go, round(null), go);
  await refuses(/lacks a thoughtSignature/, go, round(null), calls(["foreign"]), results(["foreign"]));
  await refuses(/issued with it/, go, round("skip_thought_signature_validator"));
  await refuses(/never issued/, go, round("other"), go);
  const older = await rawClient(context, "gemini", "gemini-2.5-pro");
  await older.takes(go, round(null));
});

test("gemini: calls follow the user's turn, and text does not follow results in one content", async (context) => {
  const { refuses, go, said, calls, results } = await rawClient(context, "gemini");
  await refuses(/does not follow/, go, said("Hi"), calls(["a"]), results(["a"]));
  await refuses(/text follows/, go, calls(["a"]), { role: "user", parts: [...results(["a"])[0].parts, ...go.parts] });
});

for (const model of ["deepseek-v4-pro", "kimi-k2.5"]) {
  test(`${model}: calls come back with their reasoning_content`, async (context) => {
    const { takes, refuses, issue, go, calls, results } = await rawClient(context, "openai_compatible", model);
    const [id] = await issue(thenCall, "call");
    const round = (id, reasoning_content) => [...calls([id], { reasoning_content }), ...results([id])];
    await takes(go, round(id, "hmm"), round("foreign", " "));
    await refuses(/was changed/, go, round(id, "other"));
    await refuses(/lacks reasoning_content/, go, round("foreign"), go);
    if (model.startsWith("kimi")) await refuses(/lacks reasoning_content/, go, round("foreign", ""));
    else await takes(go, round("foreign", ""));
    await refuses(/empty list/, go, calls([]), go);
  });
}
