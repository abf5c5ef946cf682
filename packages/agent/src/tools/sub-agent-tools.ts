import { textIn } from "@fabro/models/client";
import { keepHeadAndTail } from "@fabro/protocol";
import * as z from "zod";
import type { SubAgents } from "../sub-agents.ts";
import { defineTool, type Tool } from "./tool.ts";

const MAX_BYTES = 20_000;
const agent_id = z.string().min(1);

export function subAgentTools(subAgents: SubAgents): Tool[] {
  return [
    defineTool({
      name: "spawn_agent",
      description:
        "Start a sub-agent on a task of its own, and get its id at once. It has your tools and files, but nothing of this conversation. " +
        "Use it for independent work, or for a search whose details you do not need. It is stopped when you finish, so wait for it.",
      parameters: z.object({ task: z.string().min(1), max_turns: z.int().nonnegative().optional() }),
      effect: "agents",
      run: async ({ task, max_turns }) => ({ output: subAgents.spawn(task, max_turns || undefined) }),
    }),
    defineTool({
      name: "send_input",
      description: "Send a sub-agent a message. One that has finished or failed goes on from where it stopped.",
      parameters: z.object({ agent_id, message: z.string().min(1) }),
      effect: "agents",
      async run({ agent_id, message }) {
        subAgents.send(agent_id, message);
        return { output: "Sent." };
      },
    }),
    defineTool({
      name: "wait",
      description: "Wait for a sub-agent to finish, and get its last reply.",
      parameters: z.object({ agent_id }),
      effect: "agents",
      async run({ agent_id }, { signal, maxOutputBytes = MAX_BYTES }) {
        const { status, problem, conversation } = await subAgents.wait(agent_id, signal);
        if (status === "running")
          return { output: "It is still at work. The wait ended because the operator has a message for you." };
        const last = conversation.turns.findLast((turn) => turn.role === "assistant");
        const lines = [
          status === "closed" && "It was closed.",
          problem,
          last && keepHeadAndTail(textIn(last.parts), maxOutputBytes),
        ];
        return { output: lines.filter(Boolean).join("\n"), isError: status === "failed" };
      },
    }),
    defineTool({
      name: "close_agent",
      description: "Stop a sub-agent for good.",
      parameters: z.object({ agent_id }),
      effect: "agents",
      async run({ agent_id }) {
        await subAgents.close(agent_id);
        return { output: "Closed." };
      },
    }),
  ];
}
