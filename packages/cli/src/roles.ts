import type { ModelChoice } from "@fabro/models";
import type { Environment } from "@fabro/protocol";
import type { Home, ServerFlags } from "@fabro/system";

/** The entry points that `main.ts` supplies from the supervisor and worker packages. */
export interface Roles {
  /** Resolves when the supervisor stops, or at once with false if the home already has one. */
  supervisor(home: Home, flags?: ServerFlags): Promise<boolean>;
  worker(): Promise<never>;
  /** Resolves with what went wrong, if anything. */
  probeModel(choice: ModelChoice, env: Environment, deep: boolean): Promise<string | undefined>;
}
