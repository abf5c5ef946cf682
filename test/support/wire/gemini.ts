// Gemini's streamGenerateContent.
import { badIdIn, firstIn, isObject, newId, textsOf, unpaired } from "./common.ts";

const STATUSES = {
  400: "INVALID_ARGUMENT",
  401: "UNAUTHENTICATED",
  403: "PERMISSION_DENIED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
  503: "UNAVAILABLE",
  504: "DEADLINE_EXCEEDED",
};
const FINISH_REASONS = { end_turn: "STOP", tool_use: "STOP", stop_sequence: "STOP", refusal: "SAFETY" };
const SENTINELS = ["skip_thought_signature_validator", "context_engineering_is_the_way_to_go"];

const detail = (type, fields) => ({ "@type": `type.googleapis.com/google.rpc.${type}`, ...fields });
const partsOf = (kind, content) => (content?.parts ?? []).filter((part) => part[kind]);
const callsOf = (content) => partsOf("functionCall", content).map(({ functionCall }) => functionCall);
const resultsOf = (content) => partsOf("functionResponse", content).map(({ functionResponse }) => functionResponse);

function errorBody({ status, message, headers, details }) {
  const wait = status === 429 && headers?.["retry-after"];
  details ??= wait ? [detail("RetryInfo", { retryDelay: `${wait}s` })] : undefined;
  return { error: { code: status, message, status: STATUSES[status] ?? "INTERNAL", details } };
}

function badContentIn(content, previous) {
  if (!content.parts?.length || content.parts.some(({ text, thoughtSignature }) => text === "" && !thoughtSignature))
    return "empty content";
  if (callsOf(content).length > 0 && previous?.role !== "user") return "a call does not follow a turn of the user's";
  if (callsOf(content).some(({ args = {} }) => !isObject(args))) return "a call's args are not an object";
  const results = resultsOf(content);
  if (results.some(({ response }) => !isObject(response))) return "a function's response is not an object";
  // Gemini 3 takes such a request to end with the model's turn.
  if (content.parts.at(-1).text != null && results.length > 0) return "text follows a functionResponse in its content";
  // Ids are optional, and without them a call is known by its name and place.
  const labels = (list) => list.map(({ id, name }, index) => `${name}:${id ?? index}`);
  return unpaired(labels(callsOf(previous)), labels(results));
}

function badSignatureIn(content, isCurrent, issued) {
  const isKnown = (signature) => !signature || SENTINELS.includes(signature) || issued.signatures.has(signature);
  if (!content.parts.every(({ thoughtSignature }) => isKnown(thoughtSignature)))
    return "a thoughtSignature was changed, or never issued";
  const [first] = partsOf("functionCall", content);
  if (!isCurrent || !first) return undefined;
  const { id, name } = first.functionCall;
  if (!first.thoughtSignature) return `the call of ${name} lacks a thoughtSignature`;
  const due = issued.reasoningOf.get(id);
  return due && due !== first.thoughtSignature ? `the call ${id} lacks the thoughtSignature issued with it` : undefined;
}

function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

export const gemini = {
  name: "gemini",
  path: /^\/v1beta\/models\/([^/:]+):streamGenerateContent\?alt=sse$/,
  hasKey: ({ headers }, key) => headers["x-goog-api-key"] === key,
  badKey: {
    status: 400,
    message: "API key not valid. Please pass a valid API key.",
    details: [detail("ErrorInfo", { reason: "API_KEY_INVALID", domain: "googleapis.com" })],
  },
  errorBody,
  tooLong: () => ({
    status: 400,
    message: "The input token count (1100000) exceeds the maximum number of tokens allowed (1048576).",
  }),
  // Only the quota's id tells a day's limit from a minute's: the words are the same, and both name a short delay.
  outOfQuota: () => ({
    status: 429,
    message: "You exceeded your current quota, please check your plan and billing details.",
    details: [
      detail("QuotaFailure", { violations: [{ quotaId: "GenerateRequestsPerDayPerProjectPerModel-FreeTier" }] }),
      detail("RetryInfo", { retryDelay: "27s" }),
    ],
  }),

  read({ contents, systemInstruction, tools = [] }) {
    const from = (wanted) => contents.filter(({ role }) => role === wanted);
    const texts = (role) => from(role).flatMap(({ parts = [] }) => textsOf(parts.filter(({ thought }) => !thought)));
    return {
      history: contents,
      system: textsOf(systemInstruction?.parts).join("\n"),
      toolNames: tools.flatMap(({ functionDeclarations = [] }) => functionDeclarations.map(({ name }) => name)),
      userTexts: texts("user"),
      assistantTexts: texts("model"),
      rounds: from("model").length,
      toolResults: contents.flatMap(resultsOf).map(({ id, response }) => {
        const value = response?.error ?? response?.content ?? response?.output ?? response;
        const content = typeof value === "string" ? value : JSON.stringify(value);
        return { tool_use_id: id, content, ...(response?.error != null && { is_error: true }) };
      }),
    };
  },

  violationIn({ history, model }, issued) {
    if (history.at(-1)?.role !== "user") return "the last message is not the user's";
    const ids = history.flatMap(callsOf).flatMap(({ id }) => id ?? []);
    const turn = history.findLastIndex((content) => content.role === "user" && resultsOf(content).length === 0);
    const needsSignatures = !/^gemini-[12]\b/.test(model);
    return (
      badIdIn(ids, /./) ??
      firstIn(history, (content, index) => badContentIn(content, history[index - 1])) ??
      firstIn(history, (content, index) => badSignatureIn(content, needsSignatures && index > turn, issued))
    );
  },

  reply({ model }, write, issued) {
    const responseId = newId("response");
    const send = (parts, finishReason, usageMetadata) =>
      write({
        candidates: [{ content: { role: "model", parts }, finishReason, index: 0 }],
        usageMetadata,
        modelVersion: model,
        responseId,
      });
    let signature = null;
    let isSigned = false;
    let isMalformed = false;
    const sign = () => {
      isSigned = true;
      signature ??= newId("signature");
      issued.signatures.set(signature, true);
      return signature;
    };
    return {
      open() {},
      delta: (text) => send([{ text }]),
      // A thought is not signed itself: the signature goes on the first call, or else on an empty last part.
      think(text, given) {
        signature = given;
        if (text) send([{ text, thought: true }]);
      },
      // Calls are sent whole or not at all.
      tool(name, json, isWhole) {
        const args = isWhole && parsed(json);
        isMalformed ||= !isObject(args);
        if (!isObject(args)) return;
        const id = newId("gemini");
        const thoughtSignature = isSigned ? undefined : sign();
        issued.reasoningOf.set(id, thoughtSignature);
        send([{ functionCall: { id, name, args }, thoughtSignature }]);
      },
      finish(reason, { input, cacheRead, output, reasoning }) {
        const finishReason = FINISH_REASONS[reason] ?? reason.toUpperCase();
        send(
          [{ text: "", thoughtSignature: signature && !isSigned ? sign() : undefined }],
          isMalformed && finishReason === "STOP" ? "MALFORMED_FUNCTION_CALL" : finishReason,
          {
            promptTokenCount: input + cacheRead,
            cachedContentTokenCount: cacheRead || undefined,
            candidatesTokenCount: output,
            thoughtsTokenCount: reasoning || undefined,
            totalTokenCount: input + cacheRead + output + reasoning,
          },
        );
      },
      overloaded: (message = "The model is overloaded. Please try again later.") =>
        write(errorBody({ status: 503, message })),
    };
  },
};
