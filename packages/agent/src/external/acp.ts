import { setImmediate as nextTurn } from "node:timers/promises";
import {
  type AnyMessage,
  type ClientContext,
  client,
  type InitializeResponse,
  PROTOCOL_VERSION,
  RequestError,
  type RequestPermissionRequest,
  type RequestPermissionResponse,
  type SessionNotification,
} from "@agentclientprotocol/sdk/unstable";
import { ITS_OWN_MODEL } from "@fabro/protocol/backends";
import { messageOf } from "@fabro/protocol/errors";
import { shellQuote } from "@fabro/protocol/text";
import { VERSION } from "@fabro/protocol/version";
import { ModelError } from "../models/model.ts";
import { kindOfFailure } from "../models/provider-errors.ts";
import { AcpUpdates } from "./acp-updates.ts";
import { credentialRemover } from "./credential-remover.ts";
import type { ExternalAgent, Host, Message } from "./external-agent.ts";
import type { Program } from "./program.ts";

const AUTH_REQUIRED = -32000;
/** The protocol echoes no prompt, so the proof of one is the first work that it leads to. */
const WORK = /^(?:agent_(?:message|thought)_chunk|tool_call)$/;

/** Any agent that speaks ACP, which has no way to add to a turn: a steer cancels it, and prompts again. */
export class AcpAgent implements ExternalAgent {
  readonly via = { stopped: "restart", finished: "prompt" } as const;
  readonly #host: Host;
  readonly #updates: AcpUpdates;
  #connection: { program: Program; agent: ClientContext } | undefined;
  #sessionId = "";
  #forgetsOnCancel = false;
  #prompting: Message | undefined;
  #replayed: string[] | undefined;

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
      this.#forgetsOnCancel = agentInfo?.name === "gemini-cli";
      const history = earlier && agentCapabilities?.loadSession ? await this.#load(earlier) : undefined;
      if (history === undefined) await this.#openNew();
      return { sessionId: this.#sessionId, history: history ?? "" };
    } catch (error) {
      throw await this.#failureOf(error);
    }
  }

  async prompt(message: Message): Promise<"finished" | "stopped"> {
    const { program, agent } = this.#connected();
    this.#prompting = message;
    const response = await agent
      .request("session/prompt", { sessionId: this.#sessionId, prompt: [{ type: "text", text: message.text }] })
      .catch((error: unknown) => ({ error }));
    // The SDK may hand over a response ahead of the updates before it.
    await nextTurn();
    this.#prompting = undefined;
    this.#updates.billTurn("error" in response ? undefined : response.usage);
    const wasStopped = this.#host.transcript.calls.signal.aborted;
    if ("error" in response) {
      // Some answer a cancel with an error.
      if (wasStopped) return "stopped";
      throw await this.#failureOf(response.error);
    }
    message.heard();
    const { stopReason } = response;
    if (stopReason === "end_turn" || stopReason === "refusal") return "finished";
    if (wasStopped) return "stopped";
    throw await program.fault(`stopped before it had finished: ${stopReason}`);
  }

  interrupt(): void {
    this.#connected()
      .agent.notify("session/cancel", { sessionId: this.#sessionId })
      .catch(() => {});
  }

  attend(): void {
    const { transcript, hasNews, stop } = this.#host;
    if (this.#prompting && !transcript.calls.areOpen && hasNews()) stop();
  }

  async historyAfter(wasFinished: boolean): Promise<string | undefined> {
    if (wasFinished || !this.#forgetsOnCancel) return undefined;
    const history = await this.#load(this.#sessionId);
    if (history === undefined) await this.#openNew();
    return history ?? "";
  }

  #connected(): { program: Program; agent: ClientContext } {
    if (!this.#connection) throw new Error("The agent has not been started.");
    return this.#connection;
  }

  #launch(): Promise<Program> {
    const { session, launch, baseUrl } = this.#host;
    if (session.command !== undefined) return launch(session.command);
    const { model } = session.choice;
    return launch(`exec gemini --acp${model === ITS_OWN_MODEL ? "" : ` --model ${shellQuote(model)}`}`, {
      // Each run has a new worktree, which it would ask about.
      GEMINI_CLI_TRUST_WORKSPACE: "true",
      ...credentialRemover("BASH_ENV", "GEMINI_API_KEY", session),
      ...(baseUrl && { GOOGLE_GEMINI_BASE_URL: baseUrl }),
    });
  }

  async #openNew(): Promise<void> {
    const opened = await this.#connected().agent.request("session/new", {
      cwd: this.#host.session.workplace.cwd,
      mcpServers: [],
    });
    this.#sessionId = opened.sessionId;
    await this.#nameModel(opened);
  }

  /** What the user has said in the session, or nothing if it cannot be loaded. */
  async #load(sessionId: string): Promise<string | undefined> {
    const replayed: string[] = [];
    this.#sessionId = sessionId;
    this.#replayed = replayed;
    try {
      await this.#nameModel(
        await this.#connected().agent.request("session/load", {
          sessionId,
          cwd: this.#host.session.workplace.cwd,
          mcpServers: [],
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

  /** Only Gemini CLI is known to serve the provider whose prices fabro has. */
  async #nameModel(opened: object | undefined): Promise<void> {
    const { session, useModel } = this.#host;
    const current: string | undefined = Object(opened).models?.currentModelId;
    if (session.program === "gemini")
      await useModel(current === undefined || current.startsWith("auto") ? session.choice.model : current);
  }

  #updated({ sessionId, update }: SessionNotification): void {
    if (sessionId !== this.#sessionId) return;
    if (update.sessionUpdate === "user_message_chunk" && update.content.type === "text")
      this.#replayed?.push(update.content.text);
    if (!this.#prompting) return this.#updates.passOver(update);
    if (WORK.test(update.sessionUpdate)) this.#prompting.heard();
    this.#updates.apply(update);
  }

  async #permit({ toolCall, options }: RequestPermissionRequest): Promise<RequestPermissionResponse> {
    const { calls } = this.#host.transcript;
    const { signal } = calls;
    if (!this.#prompting) return { outcome: { outcome: "cancelled" } };
    this.#prompting.heard();
    this.#updates.noteCall(toolCall);
    const refusal = await calls.permit(toolCall.toolCallId);
    // Once, or it would not ask the next time.
    const kinds = refusal === undefined ? ["allow_once", "allow_always"] : ["reject_once", "reject_always"];
    const [option] = kinds.flatMap((wanted) => options.filter(({ kind }) => kind === wanted));
    if (refusal !== undefined) void nextTurn().then(() => calls.end(toolCall.toolCallId, refusal, true));
    return {
      outcome:
        option && !signal.aborted ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" },
    };
  }

  async #failureOf(error: unknown): Promise<Error> {
    const { code = 0, data } = error instanceof RequestError ? error : {};
    const said = [messageOf(error), data && JSON.stringify(data)].filter(Boolean).join(" ");
    const kind = kindOfFailure(said, code);
    if (kind !== "refused" || code === AUTH_REQUIRED || code >= 400)
      return new ModelError(`The agent stopped: ${said}`, kind);
    return this.#connected().program.fault(`answered with an error: ${said}`);
  }
}
