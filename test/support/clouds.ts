// Stand-ins for Bedrock, Vertex, Azure and a gateway. Each checks a request as its service does, and hands it to the
// model server in the vendor's own format. Every credential comes from a file or a program that the test made.
import assert from "node:assert/strict";
import { createHash, createHmac } from "node:crypto";
import { chmodSync } from "node:fs";
import { request as send } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pipeline } from "node:stream";
import { text } from "node:stream/consumers";
import { crc32 } from "node:zlib";
import { API_KEY } from "./model-server.ts";
import { serve } from "./serve.ts";

export const CLOUD_SECRET = "dummy-cloud-secret-for-tests";
const ACCESS_KEY_ID = "AKIDDUMMYFORTESTS";

/** Keeps the clouds' libraries from asking a metadata server. */
const OFFLINE = {
  AWS_EC2_METADATA_DISABLED: "true",
  METADATA_SERVER_DETECTION: "none",
  AZURE_TOKEN_CREDENTIALS: "AzureCliCredential",
};

/** `translate` asserts on a request, and gives the path and body for the model server, and any filter for its reply. */
async function standIn(world, translate) {
  const cloud = { paths: [], revoked: new Set() };
  Object.assign(world.env, OFFLINE);
  cloud.url = await serve(world, async (request, response) => {
    const raw = await text(request);
    if (request.method !== "POST") return response.writeHead(404).end();
    if (cloud.revoked.has(request.headers.authorization))
      return response.writeHead(401, { "content-type": "application/json" }).end('{"error":{"message":"Expired"}}');
    // Claude Code tries which models the account has.
    if (request.url.endsWith("/invoke"))
      return response.writeHead(200, { "content-type": "application/json" }).end("{}");
    try {
      const [path, body, recode] = translate(request, JSON.parse(raw), raw);
      cloud.paths.push(request.url);
      const headers = { authorization: `Bearer ${API_KEY}`, "x-goog-api-key": API_KEY };
      const onward = send(world.model.url + path, { method: "POST", headers }, (reply) => {
        const type = recode ? "application/vnd.amazon.eventstream" : reply.headers["content-type"];
        response.writeHead(reply.statusCode, { "content-type": type }).flushHeaders();
        pipeline(reply, ...(recode ? [recode] : []), response, () => {});
      });
      response.on("close", () => onward.destroy());
      onward.on("error", () => response.destroy()).end(JSON.stringify(body));
    } catch (error) {
      world.model.violations.push(`${request.url}: ${error.message}`);
      response.writeHead(400).end(error.message);
    }
  });
  return cloud;
}

function program(world, name, script) {
  const path = world.write(join(world.root, "bin", name), `#!/bin/sh\n${script}\n`);
  chmodSync(path, 0o755);
  return path;
}

/** Signature Version 4, computed here without the library that fabro signs with. */
function assertSigned({ url, headers }, raw) {
  const [, id, scope, names, signature] =
    /^AWS4-HMAC-SHA256 Credential=(\w+)\/(\S+), SignedHeaders=(\S+), Signature=(\w+)$/.exec(headers.authorization);
  assert.deepEqual([id, scope.slice(8)], [ACCESS_KEY_ID, "/eu-west-1/bedrock/aws4_request"]);
  assert.equal(headers["x-amz-security-token"], "dummy-session-token");
  const sha256 = (data) => createHash("sha256").update(data).digest("hex");
  const hmac = (key, data) => createHmac("sha256", key).update(data).digest();
  const signed = names.split(";").map((name) => `${name}:${headers[name]}\n`);
  const path = url.split("/").map(encodeURIComponent).join("/");
  const canonical = ["POST", path, "", signed.join(""), names, sha256(raw)].join("\n");
  const key = scope.split("/").reduce(hmac, `AWS4${CLOUD_SECRET}`);
  const toSign = ["AWS4-HMAC-SHA256", headers["x-amz-date"], scope, sha256(canonical)].join("\n");
  assert.equal(signature, hmac(key, toSign).toString("hex"), "the signature");
}

/** AWS's binary framing: lengths, headers and a payload, with a checksum after the lengths and one at the end. */
async function* asEventStream(input) {
  const uint32 = (value) => Buffer.from(value.toString(16).padStart(8, "0"), "hex");
  const withChecksum = (...parts) => Buffer.concat([...parts, uint32(crc32(Buffer.concat(parts)))]);
  const headers = Buffer.concat(
    Object.entries({ ":event-type": "chunk", ":content-type": "application/json", ":message-type": "event" }).map(
      ([name, value]) => Buffer.from([name.length, ...Buffer.from(name), 7, 0, value.length, ...Buffer.from(value)]),
    ),
  );
  for await (const line of createInterface({ input })) {
    if (!line.startsWith("data: ")) continue;
    const payload = Buffer.from(JSON.stringify({ bytes: Buffer.from(line.slice(6)).toString("base64") }));
    yield withChecksum(
      withChecksum(uint32(16 + headers.length + payload.length), uint32(headers.length)),
      headers,
      payload,
    );
  }
}

function assertForCloud({ headers }, body) {
  assert.deepEqual([headers["x-api-key"], headers["x-goog-api-key"], body.cache_control], Array(3).fill(undefined));
}

/** Signs with the keys that an AWS profile's program prints, unless `AWS_BEARER_TOKEN_BEDROCK` is set. */
export async function bedrock(world) {
  const cloud = await standIn(world, (request, body, raw) => {
    if (world.env.AWS_BEARER_TOKEN_BEDROCK) assert.equal(request.headers.authorization, `Bearer ${CLOUD_SECRET}`);
    else assertSigned(request, raw);
    assertForCloud(request, body);
    const [, model] = /^\/model\/([^/]+)\/invoke-with-response-stream$/.exec(request.url) ?? [];
    // Claude Code uses the older route.
    if (model) return ["/v1/messages", { ...body, model: decodeURIComponent(model), stream: true }, asEventStream];
    assert.equal(request.url, "/anthropic/v1/messages");
    assert.match(body.model, /^global\.anthropic\.claude-/);
    return ["/v1/messages", body];
  });
  const keys = {
    Version: 1,
    AccessKeyId: ACCESS_KEY_ID,
    SecretAccessKey: CLOUD_SECRET,
    SessionToken: "dummy-session-token",
  };
  const printer = program(world, "aws-keys", `echo '${JSON.stringify(keys)}'`);
  world.write("../.aws/config", `[profile work]\nregion = eu-west-1\ncredential_process = ${printer}\n`);
  Object.assign(world.env, {
    CLAUDE_CODE_USE_BEDROCK: "1",
    AWS_PROFILE: "work",
    ANTHROPIC_BEDROCK_BASE_URL: cloud.url,
  });
  return cloud;
}

/** Its token comes from an exchange, as under workload identity federation. */
export async function vertex(world) {
  const tokens = [];
  const token_url = await serve(world, async (request, response) => {
    assert.equal(new URLSearchParams(await text(request)).get("subject_token"), "dummy-identity");
    tokens.push(`${CLOUD_SECRET}-${tokens.length}`);
    const granted = { access_token: tokens.at(-1), token_type: "Bearer", expires_in: 3600 };
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(granted));
  });
  const cloud = await standIn(world, (request, body) => {
    assert.equal(request.headers.authorization, `Bearer ${tokens.at(-1)}`);
    assertForCloud(request, body);
    const [, publisher, model, method] =
      /^\/v1\/projects\/shop\/locations\/us-east5\/publishers\/(\w+)\/models\/([^:]+):(.*)$/.exec(request.url);
    if (publisher === "google") return [`/v1beta/models/${model}:${method}`, body];
    const { anthropic_version, ...rest } = body;
    assert.deepEqual([method, anthropic_version, body.model], ["streamRawPredict", "vertex-2023-10-16", undefined]);
    return ["/v1/messages", { ...rest, model }];
  });
  const account = {
    type: "external_account",
    audience: "dummy-audience",
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url,
    credential_source: { file: world.write(join(world.root, "identity"), "dummy-identity") },
  };
  Object.assign(world.env, {
    CLAUDE_CODE_USE_VERTEX: "1",
    ANTHROPIC_VERTEX_PROJECT_ID: "shop",
    GOOGLE_CLOUD_PROJECT: "shop",
    CLOUD_ML_REGION: "us-east5",
    ANTHROPIC_VERTEX_BASE_URL: `${cloud.url}/v1`,
    GOOGLE_APPLICATION_CREDENTIALS: world.write(join(world.root, "google.json"), JSON.stringify(account)),
  });
  return Object.assign(cloud, { tokens });
}

/** Its token comes from a stand-in for `az`, unless `AZURE_OPENAI_API_KEY` is set. */
export async function azure(world) {
  const cloud = await standIn(world, ({ url, headers }, body) => {
    const expected = world.env.AZURE_OPENAI_API_KEY ? [CLOUD_SECRET, undefined] : [undefined, `Bearer ${CLOUD_SECRET}`];
    assert.deepEqual([url, headers["api-key"], headers.authorization], ["/openai/v1/responses", ...expected]);
    return ["/v1/responses", body];
  });
  const token = JSON.stringify({ accessToken: CLOUD_SECRET, expires_on: 4_000_000_000 });
  program(
    world,
    "az",
    `case "$*" in *get-access-token*cognitiveservices.azure.com*) echo '${token}';; *) exit 1;; esac`,
  );
  Object.assign(world.env, { AZURE_OPENAI_ENDPOINT: `${cloud.url}/`, PATH: `${world.root}/bin:${world.env.PATH}` });
  return cloud;
}

export async function gateway(world) {
  const cloud = await standIn(world, ({ url, headers }, body) => {
    const sent = [url.split("?")[0], headers.authorization, headers["x-api-key"], headers["x-team"], headers["x-pass"]];
    assert.deepEqual(sent, ["/v1/messages", `Bearer ${CLOUD_SECRET}`, undefined, "blue", "dummy-header-secret"]);
    return ["/v1/messages", body];
  });
  Object.assign(world.env, {
    ANTHROPIC_BASE_URL: cloud.url,
    ANTHROPIC_AUTH_TOKEN: CLOUD_SECRET,
    ANTHROPIC_CUSTOM_HEADERS: "X-Team: blue\nX-Pass: dummy-header-secret",
  });
  return cloud;
}
