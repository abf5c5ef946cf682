import { dirname } from "node:path";
import { keepHeadAndTail, type Skill } from "@fabro/protocol";
import * as z from "zod";
import { skillText } from "../prompt/skills.ts";
import { defineTool, type Tool } from "./tool.ts";

const MAX_BYTES = 100_000;

export function useSkillTool(skills: readonly Skill[]): Tool {
  return defineTool({
    name: "use_skill",
    description: "Load the instructions of one of the skills that the system prompt lists.",
    parameters: z.object({
      skill_name: z.string().min(1),
      arguments: z.string().optional().describe("What a person would type after its name, if it takes anything."),
    }),
    effect: "read",
    async run({ skill_name, arguments: input = "" }, { sandbox }) {
      const skill = skills.find(({ name }) => name === skill_name.replace(/^\//, ""));
      if (!skill)
        throw new Error(
          `There is no skill "${skill_name}". The skills are: ${skills.map(({ name }) => name).join(", ")}.`,
        );
      const text = keepHeadAndTail(skillText(skill, input, sandbox), MAX_BYTES);
      return { output: `${text}\n\n(Its files are in ${dirname(skill.path)}.)` };
    },
  });
}
