// Gets and refreshes the credentials of a company's cloud account.
import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { type Environment, excerpt, messageOf } from "@fabro/protocol";
import { findNode } from "@fabro/system";
import { ModelError } from "../model.ts";
import { type Cloud, firstSet, isOn, keyOf, type Provider } from "../providers.ts";

const MAX_WAIT_MS = 60_000;
/** Longer than a request takes to be accepted, and than clocks differ. */
const REFRESH_BEFORE_MS = 5 * 60_000;
const NETWORK_FAULT = /ECONN|ETIMEDOUT|EAI_AGAIN|socket hang up/;

const HOW_TO_LOG_IN: Record<Cloud, string> = {
  bedrock: "Set AWS_PROFILE and run `aws sso login`, or set AWS_BEARER_TOKEN_BEDROCK.",
  vertex: "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS.",
  azure: "Run `az login`, or set AZURE_OPENAI_API_KEY.",
};

export interface Account {
  token?: string;
  aws?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
  /** What the cloud's own settings files name, if they do. */
  region?: string;
  project?: string;
  /** In milliseconds since the epoch. */
  expiresAt?: number;
}

const accounts = new Map<Cloud | undefined, Promise<Account>>();

/** The clouds' libraries read `process.env`, and a worker's is not its run's. So they run in a process of their own. */
function findAccount(cloud: Cloud, env: Environment): Promise<Account> {
  const script = fileURLToPath(new URL("cloud-credentials.mjs", import.meta.url));
  return new Promise((resolve, reject) => {
    execFile(
      findNode() ?? process.execPath,
      [script, cloud],
      { env, cwd: "/", timeout: MAX_WAIT_MS },
      (error, stdout) => {
        const { account, problem = messageOf(error) } = JSON.parse(/^\{.*\}$/m.exec(stdout)?.[0] ?? "{}");
        if (account) return resolve(account);
        const message = `There are no usable credentials for ${cloud}: ${excerpt(problem, 400)} ${HOW_TO_LOG_IN[cloud]}`;
        reject(new ModelError(message, NETWORK_FAULT.test(problem) ? "transient" : "refused"));
      },
    ).stdin?.end();
  });
}

/** Rejects with a ModelError that says how to log in. */
export async function accountOf(provider: Provider, cloud: Cloud, env: Environment): Promise<Account> {
  const token = keyOf(provider, env);
  // Only the AWS profile may know the region.
  const needsRegion = cloud === "bedrock" && !provider.baseUrl && !firstSet(env, "AWS_REGION", "AWS_DEFAULT_REGION");
  if (token && !needsRegion) return { token };
  // A gateway in front of the cloud adds the credentials.
  if (!token && isOn(env[`CLAUDE_CODE_SKIP_${cloud.toUpperCase()}_AUTH`]))
    return { token: firstSet(env, "ANTHROPIC_AUTH_TOKEN") };
  const known = await accounts.get(cloud)?.catch(() => undefined);
  if (known && (known.expiresAt ?? Number.POSITIVE_INFINITY) - Date.now() > REFRESH_BEFORE_MS) return known;
  const finding = findAccount(cloud, token ? { ...env, AWS_BEARER_TOKEN_BEDROCK: token } : env);
  accounts.set(cloud, finding);
  return finding;
}

/** Returns whether there were credentials that could be fetched anew. */
export function forgetAccount({ cloud }: Provider): boolean {
  return accounts.delete(cloud);
}

/** Why the cloud's credentials cannot be had; undefined if they can. */
export function checkCloudAccount(provider: Provider, cloud: Cloud, env: Environment): Promise<string | undefined> {
  return accountOf(provider, cloud, env).then(() => undefined, messageOf);
}
