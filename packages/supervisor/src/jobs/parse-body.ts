import { FabroError } from "@fabro/protocol";

/** An empty body reads as `{}`. */
export function parseBody(text: string): unknown {
  try {
    return JSON.parse(text.trim() || "{}");
  } catch {
    throw new FabroError("invalid_request", "The request body is not JSON.");
  }
}
