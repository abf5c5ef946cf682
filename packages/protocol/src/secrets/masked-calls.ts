// A tool call is journaled with its secrets masked, and still has to run as the model wrote it, even after a relaunch.

import type { ToolCall } from "../events/values.ts";
import { mapStrings, type SecretMasks } from "./masks.ts";

/** Masks a call's secrets and records the masks added. A mask that the model also typed is never restored. */
export function maskCall(call: ToolCall, masks: SecretMasks): ToolCall {
  const args = masks.value(call.arguments);
  const [written, all] = [call.arguments, args].map((value) => masks.masksIn(JSON.stringify(value ?? null)));
  const added = all?.filter((mask) => !written?.includes(mask)) ?? [];
  return { ...call, arguments: args, ...(added.length > 0 && { masks: added }) };
}

export function argumentsAsWritten({ arguments: args, masks: added }: ToolCall, masks: SecretMasks): unknown {
  if (!added) return args;
  return mapStrings(args, (text) => masks.replaceMasks(text, (mask, value) => (added.includes(mask) ? value : mask)));
}
