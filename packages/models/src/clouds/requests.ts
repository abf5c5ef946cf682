// Turns the request that an SDK made for a vendor's own API into the one that a cloud takes.
import type { Environment } from "@fabro/protocol";
import { ModelError } from "../model.ts";
import { firstSet, keyOf, type Provider } from "../providers.ts";
import { type Account, accountOf } from "./credentials.ts";

/** What the SDK is given. The real address may depend on the credentials, so it is filled in for each request. */
export const SDK_BASE_URL = "https://cloud.invalid";

interface Target {
  provider: Provider;
  modelId: string;
  env: Environment;
}

interface Outgoing {
  /** Such as `/messages`. */
  path: string;
  headers: Record<string, string>;
  body: string;
}

type Router = (target: Target, account: Account, request: Outgoing) => Promise<[url: string, init: RequestInit]>;

const bearer = ({ token }: Account): Record<string, string> => (token ? { authorization: `Bearer ${token}` } : {});
const baseOf = ({ provider }: Target): string | undefined => provider.baseUrl?.replace(/\/+$/, "");

const toBedrock: Router = async (target, account, { path, headers, body }) => {
  const region = firstSet(target.env, "AWS_REGION", "AWS_DEFAULT_REGION") ?? account.region ?? "us-east-1";
  const url = `${baseOf(target) ?? `https://bedrock-runtime.${region}.amazonaws.com`}/anthropic/v1${path}`;
  if (!account.aws) return [url, { headers: { ...headers, ...bearer(account) }, body }];
  const { AwsV4Signer } = await import("aws4fetch");
  const signed = await new AwsV4Signer({
    url,
    method: "POST",
    headers,
    body,
    service: "bedrock",
    region,
    ...account.aws,
  }).sign();
  return [url, { headers: signed.headers, body }];
};

function vertexHostOf(location: string): string {
  if (location === "global") return "aiplatform.googleapis.com";
  // A location with no dash, such as `eu`, spans several regions.
  return location.includes("-") ? `${location}-aiplatform.googleapis.com` : `aiplatform.${location}.rep.googleapis.com`;
}

const toVertex: Router = async (target, account, { path, headers: given, body }) => {
  const { env, modelId } = target;
  const project =
    firstSet(env, "ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT") ?? account.project;
  if (!project) throw new ModelError("Vertex needs a project. Set GOOGLE_CLOUD_PROJECT.", "refused");
  const location = firstSet(env, "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") ?? "global";
  const base = baseOf(target)?.replace(/\/v1$/, "") ?? `https://${vertexHostOf(location)}`;
  const publishers = `${base}/v1/projects/${project}/locations/${location}/publishers`;
  const headers = { ...given, ...bearer(account) };
  if (path !== "/messages") return [`${publishers}/google${path}`, { headers, body }];
  const { model: _model, ...rest } = JSON.parse(body);
  const url = `${publishers}/anthropic/models/${modelId}:streamRawPredict`;
  return [url, { headers, body: JSON.stringify({ anthropic_version: "vertex-2023-10-16", ...rest }) }];
};

const toAzure: Router = async (target, account, { path, headers, body }) => {
  const key = keyOf(target.provider, target.env);
  // People copy the endpoint with or without the path that the portal shows.
  const url = `${baseOf(target)?.replace(/\/openai(?:[/?].*)?$/, "")}/openai/v1${path}`;
  return [url, { headers: { ...headers, ...(key ? { "api-key": key } : bearer(account)) }, body }];
};

const ROUTERS = { bedrock: toBedrock, vertex: toVertex, azure: toAzure };

/** Rejects with a ModelError if there are no credentials. */
export async function toCloudRequest(target: Target, url: string, init: RequestInit): Promise<[string, RequestInit]> {
  const { provider, env } = target;
  const { cloud = "bedrock" } = provider;
  // The SDK has put the key where the vendor's own API wants it.
  const isKeyHeader = (name: string): boolean =>
    ["x-api-key", "x-goog-api-key", "authorization"].includes(name) && provider.headers?.[name] === undefined;
  const headers = Object.fromEntries([...new Headers(init.headers)].filter(([name]) => !isKeyHeader(name)));
  const request = { path: url.slice(SDK_BASE_URL.length), headers, body: String(init.body) };
  const [address, changed] = await ROUTERS[cloud](target, await accountOf(provider, cloud, env), request);
  return [address, { ...init, ...changed }];
}
