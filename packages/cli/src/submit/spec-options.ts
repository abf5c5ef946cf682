import type { RunSpec } from "@fabro/protocol";

/** The flags of `fabro run`. */
export interface SpecOptions {
  name?: string;
  goal?: string;
  goalFile?: string;
  /** The paths of images to show with the goal. */
  image?: string[];
  input?: Record<string, string>;
  model?: string;
  provider?: string;
  sandbox?: string;
  preserveSandbox?: boolean;
  /** The name of a launcher. */
  on?: string;
  label?: Record<string, string>;
  dryRun?: boolean;
  autoApprove?: boolean;
  inPlace?: boolean;
  from?: string;
  permissions?: RunSpec["settings"]["permissions"];
  backend?: RunSpec["settings"]["backend"];
  /** False removes the cap in the settings. */
  maxCost?: number | false;
  maxTotalTokens?: number;
  /** Runs this task with one agent, instead of a workflow. */
  task?: string;
  /** With `task`: a command that must pass, and how many of its failures go back to the agent. */
  verify?: string;
  maxFixes?: number;
  /** Library only: receives the warnings that the command would print. */
  onWarning?(text: string): void;
}
