import { setImmediate as nextTurn } from "node:timers/promises";
import type {
  AnyMessage,
  ClientContext,
  ContentBlock,
  InitializeResponse,
  McpServer,
  RequestPermissionRequest,
  RequestPermissionResponse,
  SessionNotification,
} from "@agentclientprotocol/sdk/unstable";
import { client, PROTOCOL_VERSION, RequestError } from "@agentclientprotocol/sdk/unstable";
import { providersIn } from "@fabro/models";
import { kindOfFailure, ModelError } from "@fabro/models/client";
import { mediaTypeOf, messageOf, opencodeIn, VERSION } from "@fabro/protocol";
import { addedInstructions } from "../prompt/rules.ts";
import { ANSWERED, type GivenAnswer } from "../tools/ask-user.ts";
import { AcpUpdates, outputOf } from "./acp-updates.ts";
import type { ExternalAgent, Host, Message } from "./external-agent.ts";
import { launchGemini } from "./gemini-launch.ts";
import { launchOpencode } from "./opencode-launch.ts";
import type { Program } from "./program.ts";

const AUTH_REQUIRED = -32000;
/** ACP does not acknowledge a prompt, so the first of these updates is taken as proof of delivery. */
const PROGRESS_UPDATE = /^(?:agent_(?:message|thought)_chunk|tool_call)$/;

/** Any agent that speaks ACP. ACP cannot add to a running turn, so a steer cancels the turn and prompts again. */
export class AcpAgent implements ExternalAgent {
  readonly via = { stopped: "restart", finished: "prompt" } as const;
  isTextOnly: boolean | undefined;
  readonly #host: Host;
  readonly #updates: AcpUpdates;
  #connection: { program: Program; agent: ClientContext } | undefined;
  #sessionId = "";
  #mcpServers: McpServer[] = [];
  #forgetsOnCancel = false;
  #prompting: Message | undefined;
  #replayed: string[] | undefined;
  /** The results in the agent's history that hold an answer. */
  #answers: string[] = [];

  constructor(host: Host) {
    this.#host = host;
    this.#updates = new AcpUpdates(host);
  }

  async open(earlier: string | undefined): Promise<{ sessionId: string; history: string }> {
    const program = await this.#launch();
    const readable = new ReadableStream<AnyMessage>({
      start: (controller) =>
        program.listen<AnyMessage>((message) => {
          if (message.jsonrpc !== "2.0") throw new Error("it is not JSON-RPC");
          controller.enqueue(message);
        }),
    });
    const { agent } = client({ name: "fabro" })
      .onNotification("session/update", ({ params }) => this.#updated(params))
      .onRequest("session/request_permission", ({ params }) => this.#permit(params))
      .connect({ readable, writable: new WritableStream({ write: (message) => program.send(message) }) });
    this.#connection = { program, agent };
    try {
      const hello = {
        protocolVersion: PROTOCOL_VERSION,
        clientCapabilities: {},
        clientInfo: { name: "fabro", version: VERSION },
      };
      const { agentCapabilities, agentInfo } = await agent.request<InitializeResponse>("initialize", hello);
      this.isTextOnly = !agentCapabilities?.promptCapabilities?.image || undefined;
      this.#forgetsOnCancel = agentInfo?.name === "gemini-cli";
      if (this.#host.session.isGuarded && agentInfo?.name === "OpenCode" && !agentInfo.version.startsWith("1."))
        throw new ModelError(
          `Permissions and hooks need opencode 1.x, and this is ${agentInfo.version}. Install opencode 1.x.`,
          "refused",
        );
      if (agentCapabilities?.mcpCapabilities?.http) await this.#serveMcp();
      else if (this.#host.mcpServers.length > 0) {
        const { reporter, visit } = this.#host.session;
        const message = "This agent takes no MCP server over HTTP, so it does not get the run's servers.";
        reporter.emit({ event: "agent.warning", properties: { kind: "mcp_unsupported", message, visit } });
      }
      const history = earlier && agentCapabilities?.loadSession ? await this.#load(earlier) : undefined;
      if (history === undefined) await this.#openNew();
      return { sessionId: this.#sessionId, history: history ?? "" };
    } catch (error) {
      throw await this.#failureOf(error);
    }
  }

  async prompt(message: Message): Promise<"finished" | "stopped"> {
    const { program, agent } = this.#connected();
    const { transcript, session, hasPendingSteers } = this.#host;
    this.#prompting = message;
    this.#updates.isRetrying = false;
    transcript.meter.sent();
    const images = message.images.map(
      (image): ContentBlock => ({ type: "image", mimeType: mediaTypeOf(image), data: image.base64 }),
    );
    const prompt: ContentBlock[] = [{ type: "text", text: message.text }, ...images];
    const response = await agent
      .request("session/prompt", {
        sessionId: this.#sessionId,
        prompt,
      })
      .catch((error: unknown) => ({ error }));
    // The SDK may hand over a response ahead of the updates before it.
    await nextTurn();
    this.#prompting = undefined;
    const wasStopped = transcript.calls.signal.aborted;
    if ("error" in response) this.#updates.billTurn(undefined, true);
    else this.#updates.billTurn(response.usage, response.stopReason === "cancelled");
    if ("error" in response) {
      // Some agents answer a cancel with an error.
      if (wasStopped) return "stopped";
      throw await this.#failureOf(response.error);
    }
    message.confirmDelivery();
    const { stopReason } = response;
    if (stopReason === "refusal") throw new ModelError("The agent refused to continue the task.", "refused");
    if (stopReason === "end_turn") {
      // opencode ends its turn when a call is refused, before it can be told why.
      if (!transcript.hasText && (wasStopped || hasPendingSteers())) return "stopped";
      // Gemini CLI reports a reply that was blocked, malformed or cut off as an ordinary end.
      if (session.program === "gemini" && (!transcript.hasText || this.#updates.isRetrying))
        throw await program.fault("stopped without a complete reply from its model");
      return "finished";
    }
    if (wasStopped) return "stopped";
    throw await program.fault(`stopped before it had finished: ${stopReason}`);
  }

  interrupt(): void {
    this.#connected()
      .agent.notify("session/cancel", { sessionId: this.#sessionId })
      .catch(() => {});
  }

  sendPendingSteers(): void {
    const { transcript, hasPendingSteers, stop } = this.#host;
    if (this.#prompting && !transcript.calls.areOpen && hasPendingSteers()) stop();
  }

  async historyAfter(wasFinished: boolean): Promise<string | undefined> {
    if (wasFinished || !this.#forgetsOnCancel) return undefined;
    const history = await this.#load(this.#sessionId);
    if (history === undefined) await this.#openNew();
    return history ?? "";
  }

  hasAnswer({ text }: GivenAnswer): boolean {
    return this.#answers.some((output) => output.includes(text));
  }

  #connected(): { program: Program; agent: ClientContext } {
    if (!this.#connection) throw new Error("The agent has not been started.");
    return this.#connection;
  }

  #launch(): Promise<Program> {
    const { command } = this.#host.session;
    if (command === undefined) return launchGemini(this.#host);
    const opencode = opencodeIn(command);
    return opencode ? launchOpencode(this.#host, command, opencode) : this.#host.launch(command);
  }

  async #serveMcp(): Promise<void> {
    const { session, mcpServers } = this.#host;
    const isNeeded = session.toolEnvironment.sandbox.sharesLoopback && (session.askUser || addedInstructions(session));
    const own = isNeeded ? [await (await import("./acp-mcp-server.ts")).serveMcp(this.#host)] : [];
    this.#mcpServers = [...own, ...mcpServers].map(({ name, url, authorization }) => ({
      type: "http",
      name,
      url,
      headers: [{ name: "Authorization", value: authorization }],
    }));
  }

  async #openNew(): Promise<void> {
    this.#answers = [];
    const opened = await this.#connected().agent.request("session/new", {
      cwd: this.#host.session.toolEnvironment.cwd,
      mcpServers: this.#mcpServers,
    });
    this.#sessionId = opened.sessionId;
    await this.#recordModel(opened);
  }

  /** Loads a session and returns the text of its user messages, or undefined if it cannot be loaded. */
  async #load(sessionId: string): Promise<string | undefined> {
    const replayed: string[] = [];
    this.#sessionId = sessionId;
    this.#replayed = replayed;
    this.#answers = [];
    try {
      await this.#recordModel(
        await this.#connected().agent.request("session/load", {
          sessionId,
          cwd: this.#host.session.toolEnvironment.cwd,
          mcpServers: this.#mcpServers,
        }),
      );
      await nextTurn();
      return replayed.join("");
    } catch {
      return undefined;
    } finally {
      this.#replayed = undefined;
    }
  }

  async #recordModel(opened: object | undefined): Promise<void> {
    const { session, useModel } = this.#host;
    const { models, configOptions = [] } = Object(opened);
    const current: string | undefined =
      models?.currentModelId ?? configOptions?.find(({ id }: { id: string }) => id === "model")?.currentValue;
    if (session.program === "gemini")
      return useModel(current === undefined || current.startsWith("auto") ? session.choice.model : current);
    const [provider = "", ...model] = current?.split("/") ?? [];
    if (model.length > 0 && providersIn(session.env).has(provider)) return useModel(model.join("/"), provider);
    // The vendor is unknown. OpenRouter lists every vendor's models, so its highest price is a safe upper bound.
    return useModel(session.choice.model, "openrouter");
  }

  #updated({ sessionId, update }: SessionNotification): void {
    if (sessionId !== this.#sessionId) return;
    if (update.sessionUpdate === "user_message_chunk" && update.content.type === "text")
      this.#replayed?.push(update.content.text);
    const isCall = update.sessionUpdate === "tool_call" || update.sessionUpdate === "tool_call_update";
    if (isCall && update.status === "completed" && outputOf(update).includes(ANSWERED))
      this.#answers.push(outputOf(update));
    if (!this.#prompting) return this.#updates.trackCost(update);
    if (PROGRESS_UPDATE.test(update.sessionUpdate)) this.#prompting.confirmDelivery();
    this.#updates.apply(update);
  }

  async #permit({ toolCall, options }: RequestPermissionRequest): Promise<RequestPermissionResponse> {
    const { transcript } = this.#host;
    const { calls } = transcript;
    const { signal } = calls;
    if (!this.#prompting) return { outcome: { outcome: "cancelled" } };
    this.#prompting.confirmDelivery();
    this.#updates.noteCall(toolCall);
    // The server puts a question through the stage's hooks itself.
    const isQuestion = this.#updates.questionCalls.has(toolCall.toolCallId);
    const refusal = isQuestion ? undefined : await calls.permit(toolCall.toolCallId);
    // Prefer the "once" options: after an "always", the agent would stop asking.
    const kinds = refusal === undefined ? ["allow_once", "allow_always"] : ["reject_once", "reject_always"];
    const [option] = kinds.flatMap((wanted) => options.filter(({ kind }) => kind === wanted));
    if (refusal !== undefined)
      void nextTurn().then(() => {
        calls.end(toolCall.toolCallId, refusal, true);
        if (!calls.areOpen) transcript.endStep();
      });
    return {
      outcome:
        option && !signal.aborted ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" },
    };
  }

  async #failureOf(error: unknown): Promise<Error> {
    if (error instanceof ModelError) return error;
    const { code = 0, data } = error instanceof RequestError ? error : {};
    const said = [messageOf(error), data && JSON.stringify(data)].filter(Boolean).join(" ");
    const kind = kindOfFailure(said, code);
    if (kind !== "refused" || code === AUTH_REQUIRED || code >= 400)
      return new ModelError(`The agent stopped: ${said}`, kind);
    return this.#connected().program.fault(`answered with an error: ${said}`);
  }
}
