import { dirname } from "node:path";
import { keepHeadAndTail, type Skill } from "@fabro/protocol";
import * as z from "zod";
import { readSkill } from "../prompt/project.ts";
import { defineTool, type Tool } from "./tool.ts";

const MAX_BYTES = 100_000;

export function useSkillTool(skills: readonly Skill[]): Tool {
  return defineTool({
    name: "use_skill",
    description: "Load the instructions of one of the skills that the system prompt lists.",
    parameters: z.object({ skill_name: z.string().min(1) }),
    effect: "read",
    async run({ skill_name }, { sandbox }) {
      const skill = skills.find(({ name }) => name === skill_name.replace(/^\//, ""));
      if (!skill)
        throw new Error(
          `There is no skill "${skill_name}". The skills are: ${skills.map(({ name }) => name).join(", ")}.`,
        );
      return {
        output: `${keepHeadAndTail(readSkill(skill.path, sandbox).body, MAX_BYTES)}\n\n(Its files are in ${dirname(skill.path)}.)`,
      };
    },
  });
}
