import { Catalog } from "@fabro/protocol/models";
import { factsOf } from "@fabro/protocol/prices";

/** Loads what a first model request needs: the price list, Node's web classes, and the default provider's client. */
export async function warmUp(): Promise<void> {
  new Response("");
  await Promise.all([
    factsOf(new Catalog({}), { provider: "anthropic", model: "any" }),
    import("./models/anthropic.ts"),
    import("node:http"),
  ]);
}
