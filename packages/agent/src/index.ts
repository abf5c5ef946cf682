// One steerable conversation: fabro's own loop and tools, or an external agent. It knows nothing of graphs.
// `runStageSession` runs a stage's conversation, and `runSideSession` one for a hook or for Ask Fabro.
export {
  applyToConversation,
  type Conversation,
  continuationOf,
  emptyConversation,
  questionKey,
} from "./conversation/conversation.ts";
export { initialLoopState } from "./conversation/loop-detection.ts";
export { initialRetryState } from "./conversation/retry-state.ts";
export { ProgramFault } from "./external/program.ts";
export { readText } from "./files/read-text.ts";
export { CUT_SHORT } from "./loop/tool-round.ts";
export { usageOfLost } from "./loop/usage.ts";
export { projectPaths, readProject } from "./prompt/project.ts";
export { describeRules } from "./prompt/rules.ts";
export { describeSkillFiles, expandSkill, UnknownSkill } from "./prompt/skills.ts";
export type {
  AgentQuestion,
  AskUser,
  Caller,
  GuardedCall,
  HoldPort,
  StageSteers,
  SteerDelivery,
  StepPort,
  ToolGuard,
  Via,
  Writing,
} from "./session.ts";
export { runSideSession } from "./side-session.ts";
export { runStageSession, type StageRequest } from "./stage-session.ts";
export { ANSWERED, ASK_USER } from "./tools/ask-user.ts";
export { codingTools } from "./tools/coding-tools.ts";
export { confined } from "./tools/confined.ts";
export { FILE_TOOLS } from "./tools/file-tools.ts";
export { defineTool, isAllowedAt, type Tool, type ToolEnvironment } from "./tools/tool.ts";
