import type { ModelChoice, Payer } from "@fabro/models";
import type { Environment, LoadedImage, McpServer } from "@fabro/protocol";
import type { Session, StageSteers, Via } from "../session.ts";
import type { GivenAnswer } from "../tools/ask-user.ts";
import type { Program } from "./program.ts";
import type { Transcript } from "./transcript.ts";

/** A stage's session with an agent that is another program. */
export interface ExternalSession
  extends Pick<
    Session,
    | "id"
    | "visit"
    | "effort"
    | "guard"
    | "askUser"
    | "steps"
    | "toolEnvironment"
    | "conversation"
    | "reporter"
    | "signal"
  > {
  program: "claude" | "codex" | "gemini" | "acp" | "exec";
  /** The shell line of `acp` and `exec`. */
  command?: string;
  choice: ModelChoice;
  hasTools: boolean;
  /** The run's whole environment, for reading settings. Of its credentials, the program gets only its own. */
  env: Environment;
  /** What the workflow adds to the system prompt. */
  systemPrompt?: string;
  mcpServers: readonly McpServer[];
  /** What the references in `mcpServers` are filled from. */
  runEnv: Environment;
  /** The credentials that the settings pass to commands. */
  passedNames: readonly string[];
  /** A permission level or a hook may refuse its calls. */
  isGuarded: boolean;
  preferredPayer?: "login" | "key";
  steers: StageSteers;
}

/** A prompt or steers being sent to the agent. */
export interface Message {
  id: string;
  text: string;
  images: LoadedImage[];
  /** Call this once the agent has shown that it received the message. */
  confirmDelivery(): void;
}

export interface SharedServer {
  name: string;
  url: string;
  /** The value of the header that each request needs. */
  authorization: string;
  timeoutMs?: number;
}

/** What an agent's adapter may ask of the stage. */
export interface Host {
  session: ExternalSession;
  transcript: Transcript;
  /** The only credential that the program gets. Empty if its login pays. */
  credential: Environment;
  paidBy: Payer["kind"] | undefined;
  /** The provider's address, if the user's settings or environment name one. */
  baseUrl: string | undefined;
  /** Where on loopback the program finds the run's MCP servers. */
  mcpServers: SharedServer[];
  launch(command: string, env?: Environment): Promise<Program>;
  /** Records the model that the program says it uses, and loads its price. */
  useModel(model: string, provider?: string): Promise<void>;
  hasPendingSteers(): boolean;
  /** The pending `append` steers, for an agent that accepts them in the middle of a turn. */
  takePendingSteers(): Promise<Message> | undefined;
  /** Resolves when no pause or spending cap applies, or when the turn is stopped. */
  whileHeld(): Promise<void>;
  /** Stops the turn if a pause or a spending cap applies. For an agent that cannot be made to wait. */
  stopIfHeld(): void;
  /** Interrupts the turn. The next turn starts with the pending steers. */
  stop(): void;
}

export interface Opened {
  sessionId?: string;
  history: string;
  /** Calls that the session lacks, although it may have the user messages before them. */
  lackedCalls?: readonly string[];
}

/** An adapter for one protocol. Only `interrupt` and `sendPendingSteers` are called while another method runs. */
export interface ExternalAgent {
  /** The `via` to journal for a steer that is sent after an interrupted turn, and after a finished one. */
  via: { stopped: Via; finished: Via };
  /** The protocol itself tells the agent why a call was refused, so the driver need not. */
  isToldOfRefusals?: boolean;
  /** Known once it is open. */
  isTextOnly?: boolean;
  /** Starts the program, resuming `sessionId` if it can. `history` is the text of that session's user messages. */
  open(sessionId: string | undefined, cutBefore?: string): Promise<Opened>;
  /** Whether `open` can copy the session up to the call `cutBefore`. If not, an undo starts a new session. */
  canCut?: boolean;
  /** One turn. Rejects with a ModelError if the provider failed it. */
  prompt(message: Message): Promise<"finished" | "stopped">;
  /** Makes `prompt` settle, for an operator's interrupt or for a pause or cap. If absent, a turn runs to its end. */
  interrupt?(isFromOperator: boolean): void;
  /** Called during a turn whenever a steer may be pending. */
  sendPendingSteers?(): void;
  /** The agent's history after a turn, as `open` returns it, or undefined if the agent cannot have lost any. */
  historyAfter?(wasFinished: boolean): Promise<string | undefined>;
  /** Whether the agent is known to have this answer. A kill or an interrupt may have come before it saved it. */
  hasAnswer?(answer: GivenAnswer): boolean | Promise<boolean>;
}

/** For a program that makes most calls without asking, unless it is told to. */
export function mustAskFirst({ isGuarded, toolEnvironment }: ExternalSession): boolean {
  return isGuarded || Boolean(toolEnvironment.denyRules?.length);
}
