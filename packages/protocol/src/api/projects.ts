// The bodies of the routes that start runs in a project.
import * as z from "zod";
import { MAX_ATTEMPTS, MAX_IMAGES } from "../limits.ts";
import { SpendingCaps } from "../spec/agent-settings.ts";
import { NewImage, Ulid } from "./messages.ts";

const Text = z.string();
const Given = Text.trim().min(1);

export const Projects = z.object({
  data: z.array(z.object({ directory: Text, has_environment: z.boolean() })).describe("The last used comes first."),
  environments: z.array(Text).describe("The directories that fabro web has kept an environment for."),
});
export type Projects = z.infer<typeof Projects>;

export const ProjectQuery = z.object({ directory: Text });

export const ProjectChoices = z.object({
  workflows: z.array(
    z.object({
      name: Text,
      goal: Text,
      inputs: z.array(z.object({ name: Text, default: Text.nullable() })),
      error: Text.optional().describe("Why it cannot be read."),
    }),
  ),
  agents: z.array(Text).describe("The models that have a key, and the agent programs."),
  test_command: Text.nullable(),
});
export type ProjectChoices = z.infer<typeof ProjectChoices>;

export const CopyEnvironmentRequest = z.strictObject({ directory: Text, from: Text });

export const SubmitRequest = z
  .strictObject({
    id: Ulid.describe("The id of the run, or of the first attempt."),
    directory: Text,
    workflow: Given.optional().describe("Without it, the goal is a task."),
    goal: Given.optional(),
    inputs: z.record(Text, Text).optional(),
    images: z.array(NewImage).max(MAX_IMAGES, `The limit is ${MAX_IMAGES} images.`).optional(),
    agents: z
      .array(Given.nullable())
      .min(1)
      .max(MAX_ATTEMPTS, `The limit is ${MAX_ATTEMPTS} attempts.`)
      .optional()
      .describe("One for each attempt: a model, cli:PROGRAM, or null for the default."),
    verify: Given.optional(),
    max_cost_usd: SpendingCaps.shape.max_cost_usd,
    trust: Text.optional().describe("The digest of the trust request that the user has agreed to."),
  })
  .refine(({ workflow, goal }) => workflow ?? goal, "Give a workflow, or a goal for a task.")
  .refine(({ workflow, verify }) => !(workflow && verify), "Only a task takes a verify command.");
export type SubmitRequest = z.infer<typeof SubmitRequest>;

export const SubmitResult = z.object({
  run_ids: z.array(Text),
  warnings: z.array(Text),
  is_repeat: z.boolean().optional().describe("An earlier request with this id started them."),
  trust: z
    .object({ listing: Text, digest: Text })
    .optional()
    .describe("No run was started, because the repository asks for this and is not trusted."),
});
export type SubmitResult = z.infer<typeof SubmitResult>;
