// Calls a model, and describes the conversation that it is sent. Each wire format has an adapter in `wire/`.
export {
  CHARACTERS_PER_TOKEN,
  ModelError,
  type ModelRequest,
  type Reply,
  type ReplyProgress,
  type ToolDefinition,
} from "./model.ts";
export { DRY_RUN, Models, preloadClients } from "./models.ts";
export {
  type AssistantTurn,
  callsIn,
  describeSteer,
  finalReplyIn,
  imagesIn,
  listImages,
  STEER_PREFIX,
  steerText,
  type ToolResult,
  type Turn,
  type TurnImage,
  textIn,
  type UserTurn,
  unansweredCalls,
} from "./turns.ts";
export { kindOfFailure } from "./wire/provider-errors.ts";
export { setStreamPause } from "./wire/reply-body.ts";
export { sdkModel } from "./wire/sdk-model.ts";
