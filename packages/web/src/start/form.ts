import type { SubmitRequest } from "@fabro/protocol";
import { stored } from "../data/stored.ts";
import { type KeptImage, toNewImage } from "../steering/files.ts";
import { amountIn } from "../ui/amount-input.tsx";

/** What is typed in the form that starts a run. */
export interface Form {
  directory: string;
  /** Empty for a task. */
  workflow: string;
  goal: string;
  inputs: Record<string, string>;
  /** NAME=VALUE lines, for inputs that the form has no field for. */
  otherInputs: string;
  images: KeptImage[];
  /** One for each attempt. Empty for the default. */
  agents: string[];
  verify: string;
  maxCost: string;
  /** Set while its fate is unknown. The next try has the same id, and so cannot start a second run. */
  lastTry?: { id: string; form: string };
}

export const EMPTY_FORM: Form = {
  directory: "",
  workflow: "",
  goal: "",
  inputs: {},
  otherInputs: "",
  images: [],
  agents: [""],
  verify: "",
  maxCost: "",
};

export const form = stored("start", EMPTY_FORM);

export function changeForm(part: Partial<Form>): void {
  form.set({ ...form.get(), ...part });
}

function pairsIn(text: string): [string, string][] {
  const lines = text.split("\n").filter((line) => line.trim() !== "");
  return lines.map((line) => {
    const [, name, value = ""] = /^\s*([^=\s]+)\s*=\s*(.*)$/.exec(line) ?? [];
    if (name === undefined) throw new Error(`Write each other input as NAME=VALUE, not "${line}".`);
    return [name, value];
  });
}

export async function requestOf(typed: Form): Promise<Omit<SubmitRequest, "id">> {
  const { directory, workflow, goal, inputs, otherInputs, images, agents, verify, maxCost } = typed;
  const given = (): [string, string][] => [
    ...Object.entries(inputs).filter(([, value]) => value !== ""),
    ...pairsIn(otherInputs),
  ];
  return {
    directory,
    goal: goal.trim() || undefined,
    ...(workflow ? { workflow, inputs: Object.fromEntries(given()) } : { verify: verify.trim() || undefined }),
    images: await Promise.all(images.map(toNewImage)),
    agents: agents.map((agent) => agent.trim() || null),
    max_cost_usd: maxCost === "" ? undefined : amountIn(maxCost),
  };
}
