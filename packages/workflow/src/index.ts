// Reads workflow and settings files into a validated run spec, and lists what in them needs the user's consent.
export { type Diagnostic, Diagnostics, formatDiagnostic } from "./diagnostics.ts";
export { pictureOf } from "./dot/picture.ts";
export { quote } from "./dot/quote.ts";
export { typedInput } from "./inputs.ts";
export { type LoadedWorkflow, loadTask, loadWorkflow } from "./load.ts";
export { denyRulesIn, mcpRequestsFor, mcpServersInFile, readClaudeSettings } from "./settings/claude-code.ts";
export { isContainerEngine } from "./settings/container.ts";
export { launchersAt } from "./settings/launchers.ts";
export { environmentWith } from "./settings/providers.ts";
export { SecretReferences } from "./settings/secret-references.ts";
export { slackAt } from "./settings/slack.ts";
export { reviewersAt, webUrlAt } from "./settings/user-only.ts";
export { readSource } from "./source.ts";
export { agentFilePaths, agentFileRequests } from "./trust/agent-files.ts";
export { DEVCONTAINER_FILES } from "./trust/devcontainer.ts";
export { isInRepository, repositoryRootOf, repositoryRootOfFile } from "./trust/ownership.ts";
export { type FileRead, type Power, requestToRead, type TrustRequest } from "./trust/requests.ts";
export { digestOf } from "./trust/scripts.ts";
