// The parts of the workflow language that are evaluated during a run, such as conditions. Loads no DOT parser.
export { asText, type Condition, holds, lookUp, outcomesTestedBy, parseCondition } from "./conditions.ts";
export { type Choice, choicesOf, defaultChoiceOf, isCalled } from "./gate-choices.ts";
export { outcomeNamed } from "./outcomes.ts";
export { ROUTING, violationsOf } from "./output-schema.ts";
export { denyRulesIn, readClaudeSettings } from "./settings/claude-code.ts";
export { hookMatches } from "./settings/hooks.ts";
export { agentOf, type StageAgent } from "./stage-agent.ts";
export { hookModelOf } from "./stage-model.ts";
export { fillScriptFrom } from "./templates/script.ts";
