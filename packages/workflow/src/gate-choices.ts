import type { GraphEdge, GraphNode, QuestionOption } from "@fabro/protocol";
import { isYesOrNo, normalizeLabel, splitAccelerator } from "@fabro/protocol";

export interface Choice extends QuestionOption {
  /** Absent for the "No" of a confirmation that has no edge for it. */
  to?: string;
}

/** Whether `id` is the node `name`, possibly with the prefix that an import or a parent workflow adds. */
export function isCalled(id: string, name: string): boolean {
  return id === name || id.endsWith(`.${name}`);
}

function assignYesAndNo(choices: Choice[]): void {
  const meaning = (word: string): Choice | undefined =>
    choices.find(
      ({ label }) => splitAccelerator(label).key?.toLowerCase() === word.charAt(0) || normalizeLabel(label) === word,
    );
  const statedNo = meaning("no");
  const yes = meaning("yes") ?? choices.find((choice) => choice !== statedNo);
  const no = statedNo ?? choices.find((choice) => choice !== yes);
  if (yes) yes.key = "Y";
  if (no) no.key = "N";
  else choices.push({ key: "N", label: "No" });
}

/** A gate's options, each with a unique key: the one written in its label, else its initial, else a number. */
export function choicesOf(gate: GraphNode, edges: readonly GraphEdge[]): Choice[] {
  if (gate.attrs.question_type === "freeform") return [];
  const choices: Choice[] = edges
    .filter(({ attrs }) => !attrs.freeform)
    .map(({ to, attrs }) => ({ to, label: attrs.label ?? to, key: "" }));
  if (isYesOrNo(gate.attrs)) assignYesAndNo(choices);
  const taken = new Set(choices.map(({ key }) => key.toLowerCase()));
  const claim = (choice: Choice, key: string | undefined): void => {
    if (choice.key !== "" || !key || taken.has(key.toLowerCase())) return;
    choice.key = key;
    taken.add(key.toLowerCase());
  };
  for (const choice of choices) claim(choice, splitAccelerator(choice.label).key);
  for (const choice of choices) claim(choice, [...splitAccelerator(choice.label).text][0]?.toUpperCase());
  for (const [index, choice] of choices.entries()) {
    for (let number = index + 1; choice.key === ""; number++) claim(choice, String(number));
  }
  return choices;
}

/** What `human.default_choice` names: an edge's target, or failing that an option's key or label. */
export function defaultChoiceOf(gate: GraphNode, edges: readonly GraphEdge[]): Choice | undefined {
  const name = gate.attrs["human.default_choice"];
  if (name === undefined) return undefined;
  const all = [...choicesOf(gate, edges), ...edges.map(({ to }) => ({ to, key: to, label: to }))].filter(
    ({ to }) => to !== undefined,
  );
  const isNamed = ({ key, label }: Choice): boolean =>
    key.toLowerCase() === name.toLowerCase() || normalizeLabel(label) === normalizeLabel(name);
  return all.find(({ to }) => to === name) ?? all.find(({ to = "" }) => isCalled(to, name)) ?? all.find(isNamed);
}
