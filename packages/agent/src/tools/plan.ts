import type { PlanItem } from "@fabro/protocol";
import * as z from "zod";
import { defineTool, type Tool } from "./tool.ts";

const Item = z.object({ content: z.string().min(1), status: z.enum(["pending", "in_progress", "completed"]) });

export const planTool: Tool = defineTool({
  name: "todo_write",
  description:
    "Write your whole to-do list for this task. It replaces the list before, and the operator sees it as your plan. " +
    "Keep one item in_progress, and mark each completed when it is done.",
  parameters: z.object({ todos: z.array(Item).max(50) }),
  effect: "agents",
  run: async ({ todos }) => ({ output: "The list is saved.", plan: todos }),
});

/** Reads another agent's to-do list. Each has its own name for an item's text, and for "in progress". */
export function planIn(items: unknown): PlanItem[] | undefined {
  if (!Array.isArray(items)) return undefined;
  return items.map(Object).map(({ content, step, description, status }) => ({
    content: String(content ?? step ?? description),
    status: /progress/i.test(status) ? "in_progress" : /completed|cancelled/.test(status) ? "completed" : "pending",
  }));
}
