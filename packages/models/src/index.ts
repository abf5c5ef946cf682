// Which models and providers there are, what they cost, and who pays. To call a model, use `@fabro/models/client`.
export { credentialsOfProgram, findOnPath, isLoggedIn, outputOf, type Payer, payerOf } from "./agent-programs.ts";
export { Catalog, isSameModel, type ModelChoice } from "./catalog.ts";
export { checkCloudAccount } from "./clouds/credentials.ts";
export { capabilitiesOf, nearestEffort, retirementOf } from "./model-table.ts";
export { factsOf, type ModelFacts } from "./prices.ts";
export {
  isSetUp,
  keyOf,
  type ModelSettings,
  type Provider,
  providerId,
  providersIn,
  variableFor,
  WIRES,
  type Wire,
} from "./providers.ts";
