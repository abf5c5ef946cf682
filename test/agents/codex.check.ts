import { agentSuite } from "../support/agent-suite.ts";

agentSuite("codex");
