import type { Client } from "@fabro/client";
import type { CreateRunRequest, Environment, RunSummary, ToolsUser } from "@fabro/protocol";

/** The run whose own agent is being served. */
export type OwnRun = ToolsUser & { run_id: string };

/** A run as the agent asked for it. The names are those of the flags of `fabro run`. */
export interface CompileRequest {
  runId: string;
  cwd: string;
  workflow?: string;
  options: {
    task?: string;
    verify?: string;
    goal?: string;
    goalFile?: string;
    input?: Record<string, string>;
    label?: Record<string, string>;
    name?: string;
    model?: string;
    autoApprove?: boolean;
    dryRun?: boolean;
  };
}

export interface Compiled {
  submission: CreateRunRequest;
  warnings: string[];
}

/** What the server needs of the CLI. */
export interface McpHost {
  ownRun?: OwnRun;
  /** The runs whose conversation `ownRun` carries on. It knows their children too. */
  earlierRunIds?: string[];
  connect(): Client;
  /** For runs that go on from one that has ended. */
  environment(): Environment;
  compile(request: CompileRequest): Promise<Compiled>;
  /** Resolves with what `fabro apply` prints. Absent for a run's own agent. */
  apply?(run: RunSummary, paths: readonly string[], isThreeWay: boolean): Promise<string>;
  /** A command line for a person to paste. */
  commandLine(args: string): string;
}
