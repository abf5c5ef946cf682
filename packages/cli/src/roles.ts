import type { Home, ServerFlags } from "@fabro/protocol/node/home";

/** The other things that this program can become. */
export interface Roles {
  /** Resolves when it stops, or at once with false if the home already has a supervisor. */
  supervisor(home: Home, flags?: ServerFlags): Promise<boolean>;
  worker(): Promise<never>;
}
