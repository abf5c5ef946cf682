import type { ModelChoice } from "@fabro/protocol/models";
import type { Home, ServerFlags } from "@fabro/protocol/node/home";
import type { Environment } from "@fabro/protocol/secrets";

/** The other things that this program can become. */
export interface Roles {
  /** Resolves when it stops, or at once with false if the home already has a supervisor. */
  supervisor(home: Home, flags?: ServerFlags): Promise<boolean>;
  worker(): Promise<never>;
  /** Resolves with what went wrong, if anything. */
  probeModel(choice: ModelChoice, env: Environment, deep: boolean): Promise<string | undefined>;
}
