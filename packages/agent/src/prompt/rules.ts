import { fence } from "@fabro/protocol";

/** What an agent is told of the rules files. Empty if there are none. */
export function describeRules(files: readonly string[] = []): string {
  if (files.length === 0) return "";
  const lead = "People saved these corrections so that they need not repeat them. Follow them throughout.";
  // The fences keep one file's last heading from applying to the next file.
  return ["# Rules", lead, ...files.map(fence)].join("\n");
}
