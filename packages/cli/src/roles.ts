import type { ModelChoice } from "@fabro/models";
import type { Environment } from "@fabro/protocol";
import type { Home, ServerFlags } from "@fabro/system";

/** The other things that this program can become. */
export interface Roles {
  /** Resolves when it stops, or at once with false if the home already has a supervisor. */
  supervisor(home: Home, flags?: ServerFlags): Promise<boolean>;
  worker(): Promise<never>;
  /** Resolves with what went wrong, if anything. */
  probeModel(choice: ModelChoice, env: Environment, deep: boolean): Promise<string | undefined>;
}
