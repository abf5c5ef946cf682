import type { ModelChoice, Payer } from "@fabro/models";
import type { Environment } from "@fabro/protocol";
import type { Session, StageSteers, Via } from "../session.ts";
import type { Program } from "./program.ts";
import type { Transcript } from "./transcript.ts";

/** A stage's session with an agent that is another program. */
export interface ExternalSession
  extends Pick<
    Session,
    "id" | "visit" | "effort" | "guard" | "toolEnvironment" | "conversation" | "reporter" | "signal"
  > {
  program: "claude" | "codex" | "gemini" | "acp" | "exec";
  /** The shell line of `acp` and `exec`. */
  command?: string;
  choice: ModelChoice;
  hasTools: boolean;
  /** The run's whole environment, to read settings from. The program gets only its credential from it. */
  env: Environment;
  /** The credentials that the settings pass to commands. */
  passedNames: readonly string[];
  /** A permission level or a hook may refuse its calls. */
  isGuarded: boolean;
  preferredPayer?: "login" | "key";
  steers: StageSteers;
}

/** What the operator has to say, on its way to the agent. */
export interface Message {
  id: string;
  text: string;
  /** To be called on the agent's own proof that it has the message. */
  heard(): void;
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
  launch(command: string, env?: Environment): Promise<Program>;
  /** Names the model that the program says it uses, and loads its price. */
  useModel(model: string, provider?: string): Promise<void>;
  hasPendingSteers(): boolean;
  /** The appends that are waiting, for an agent that takes them in the middle of a turn. */
  takePendingSteers(): Message | undefined;
  /** Resolves when no pause or cap is in the way, or when the turn is stopped. */
  whileHeld(): Promise<void>;
  /** Stops the turn if a pause or a cap is in the way. It is for an agent that cannot be made to wait. */
  stopIfHeld(): void;
  /** Has the turn interrupted. The next one starts with what is owed. */
  stop(): void;
}

/** One protocol's side of a session. The driver calls one method at a time, apart from `interrupt` and `sendPendingSteers`. */
export interface ExternalAgent {
  /** How a steer travels that comes after an interrupt, and one that comes after a finished turn. */
  via: { stopped: Via; finished: Via };
  /** The agent is told why a call was refused. */
  isToldOfRefusals?: boolean;
  /** Starts the program, in its earlier session if it can. `history` is all that the user has said in that. */
  open(sessionId: string | undefined): Promise<{ sessionId?: string; history: string }>;
  /** One turn. Rejects with a ModelError if the provider failed it. */
  prompt(message: Message): Promise<"finished" | "stopped">;
  /** Makes `prompt` settle, for an operator's interrupt or else for a hold. Without it a turn always runs to its end. */
  interrupt?(isOperators: boolean): void;
  /** Is called during a turn whenever there may be news. */
  sendPendingSteers?(): void;
  /** What it remembers after a turn, if it may have forgotten some. */
  historyAfter?(wasFinished: boolean): Promise<string | undefined>;
}
