import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { describeIssues, messageOf, NO_TOKENS, type ReplyPart } from "@fabro/protocol";
import * as z from "zod";
import { type Model, ModelError } from "./model.ts";
import { STEER_PREFIX, type Turn } from "./turns.ts";

const Step = z.strictObject({
  say: z.string(),
  tools: z.array(z.strictObject({ name: z.string(), arguments: z.record(z.string(), z.unknown()) })).default([]),
});
type Step = z.infer<typeof Step>;

const Reaction = z.strictObject({
  if_contains: z.string().default(""),
  steps: z.array(Step).min(1),
  /** The script's remaining steps are not played afterwards. */
  replaces_rest: z.boolean().default(false),
});

const Script = z.strictObject({
  ms_per_word: z.number().nonnegative().default(0),
  steps: z.array(Step).min(1),
  /** The first entry whose `if_contains` is in a steer puts its steps next. `{steer}` in `say` quotes the steer. */
  on_steer: z.array(Reaction).default([]),
});
type Script = z.infer<typeof Script>;

function readScript(path: string): Script {
  try {
    return Script.parse(JSON.parse(new TextDecoder().decode(readFileSync(path))));
  } catch (cause) {
    const detail = cause instanceof z.ZodError ? describeIssues(cause.issues) : messageOf(cause);
    throw new ModelError(`FABRO_MODEL_SCRIPT (${path}) is not a model script: ${detail}`, "refused", { cause });
  }
}

function reactionTo(script: Script, steer: string): { steps: Step[]; replacesRest: boolean } {
  const entry = script.on_steer.find(({ if_contains }) => steer.toLowerCase().includes(if_contains.toLowerCase()));
  const steps = (entry?.steps ?? []).map((step) => ({ ...step, say: step.say.replaceAll("{steer}", () => steer) }));
  return { steps, replacesRest: entry?.replaces_rest === true };
}

/** The next reply depends on the history alone, so an interrupt or a relaunch cannot put the script out of step. */
function nextStep(script: Script, turns: readonly Turn[]): Step {
  let planned = [...script.steps];
  const reactions: Step[] = [];
  const take = (): Step => {
    const reaction = reactions.shift();
    if (reaction?.tools.length) return reaction;
    // A reaction without tool calls would end the stage, so it opens the following reply instead.
    const following = reaction ? take() : (planned.shift() ?? { say: "The script has ended.", tools: [] });
    return reaction ? { ...following, say: `${reaction.say}\n${following.say}` } : following;
  };
  for (const turn of turns) {
    if (turn.role === "assistant") take();
    else if (turn.text.startsWith(STEER_PREFIX)) {
      const { steps, replacesRest } = reactionTo(script, turn.text.slice(STEER_PREFIX.length));
      if (replacesRest) planned = steps;
      else reactions.push(...steps);
    }
  }
  return take();
}

/** Replays a file instead of calling a provider, for the demo and for trying workflows without a key. */
export function scriptedModel(scriptPath: string): Model {
  const script = readScript(scriptPath);
  return {
    async reply({ turns, tools, signal, onDelta }) {
      const step = nextStep(script, turns);
      for (const word of step.say.match(/\s*\S+/g) ?? []) {
        if (script.ms_per_word > 0) await delay(script.ms_per_word, undefined, { signal });
        onDelta("text", word);
      }
      const calls = (tools.length === 0 ? [] : step.tools).map(
        (call, index): ReplyPart => ({ type: "tool_call", id: `scripted_${turns.length}_${index}`, ...call }),
      );
      const parts: ReplyPart[] = [{ type: "text", text: step.say }, ...calls];
      return { parts, stopReason: calls.length > 0 ? "tool_calls" : "stop", tokens: NO_TOKENS };
    },
  };
}
