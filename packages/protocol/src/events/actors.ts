import { shortId } from "../ids.ts";
import type { Actor } from "./values.ts";

/** Who made a request, for a reader. Undefined if fabro itself did. */
export function nameOfActor(actor: Actor | undefined): string | undefined {
  if (actor?.kind === "user") return actor.identity.issuer === "slack" ? `${actor.login} in Slack` : actor.login;
  if (actor?.kind !== "agent") return undefined;
  return actor.run_id ? `the agent of run ${shortId(actor.run_id)}` : `an agent${actor.name ? ` (${actor.name})` : ""}`;
}
