// dist/cloud-credentials.mjs CLOUD: follows that cloud's usual chain of credentials, and prints {account} or {problem}.
import { type Environment, messageOf } from "@fabro/protocol";
import { agentFor } from "@fabro/system";
import type { Cloud } from "../providers.ts";
import type { Account } from "./credentials.ts";

const FINDERS: Record<Cloud, () => Promise<Account>> = {
  async bedrock() {
    const { defaultProvider } = await import("@aws-sdk/credential-provider-node");
    const { parseKnownFiles, getProfileName } = await import("@smithy/shared-ini-file-loader");
    // Unlike the other clouds' libraries, this one ignores the proxy variables.
    const httpsAgent = await agentFor(new URL("https://sts.amazonaws.com"), process.env as Environment);
    const region = (await parseKnownFiles({}))[getProfileName({})]?.region;
    if (process.env.AWS_BEARER_TOKEN_BEDROCK) return { token: process.env.AWS_BEARER_TOKEN_BEDROCK, region };
    const { expiration, accessKeyId, secretAccessKey, sessionToken } = await defaultProvider({
      clientConfig: { requestHandler: { httpsAgent } },
    })();
    return { aws: { accessKeyId, secretAccessKey, sessionToken }, region, expiresAt: expiration?.getTime() };
  },
  async vertex() {
    const { GoogleAuth } = await import("google-auth-library");
    const auth = new GoogleAuth({ scopes: "https://www.googleapis.com/auth/cloud-platform" });
    const client = await auth.getClient();
    const { token } = await client.getAccessToken();
    const project = auth.jsonContent && "project_id" in auth.jsonContent ? auth.jsonContent.project_id : undefined;
    return {
      token: token ?? undefined,
      project: project ?? client.quotaProjectId,
      expiresAt: client.credentials.expiry_date ?? undefined,
    };
  },
  async azure() {
    const { DefaultAzureCredential } = await import("@azure/identity");
    const granted = await new DefaultAzureCredential().getToken("https://cognitiveservices.azure.com/.default");
    return { token: granted.token, expiresAt: granted.expiresOnTimestamp };
  },
};

const result = await FINDERS[process.argv[2] as Cloud]().then(
  (account) => ({ account }),
  (error: unknown) => ({ problem: messageOf(error) }),
);
// A library may leave a connection open.
process.stdout.write(`${JSON.stringify(result)}\n`, () => process.exit());
