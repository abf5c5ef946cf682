// A stand-in for the part of Daytona's REST API that fabro calls, after the types of @daytona/api-client.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const KEY = "dtn_test_key";
export const SSH_TOKEN = "tokenOfTheSandbox0123456789";
const FIELDS =
  "name snapshot target labels cpu memory disk autoStopInterval autoDeleteInterval networkAllowList volumes buildInfo".split(
    " ",
  );
const BECOMES = { creating: "started", starting: "started", stopping: "stopped" };

/** A sandbox that is changing its state is done after it has been read once. `hooks` can answer a request, or hold it. */
export async function startDaytona(world, { host = "127.0.0.1", onDelete = async () => {} } = {}) {
  const daytona = { sandboxes: new Map(), snapshots: new Map(), created: [], hooks: {} };
  async function answer(method, [kind, name, action], body) {
    if (kind === "snapshots") return daytona.snapshots.has(name) ? [200, daytona.snapshots.get(name)] : [404];
    if (method === "POST" && name === undefined) {
      const unknown = Object.keys(body).find((key) => !FIELDS.includes(key));
      if (unknown) return [400, { message: `property ${unknown} should not exist` }];
      if (!body.buildInfo && (body.cpu || body.memory || body.disk))
        return [400, { message: "Cannot specify Sandbox resources when using a snapshot" }];
      if (daytona.sandboxes.has(body.name)) return [409, { message: "Sandbox with this name already exists" }];
      daytona.created.push(body);
      daytona.sandboxes.set(body.name, { ...body, state: "creating" });
      return (
        (await daytona.hooks.created?.(daytona.sandboxes.get(body.name))) ?? [200, daytona.sandboxes.get(body.name)]
      );
    }
    const sandbox = daytona.sandboxes.get(name);
    if (!sandbox) return [404, { message: "Sandbox not found" }];
    const { state } = sandbox;
    sandbox.state = BECOMES[state] ?? state;
    if (method === "GET") return [200, { ...sandbox, state }];
    if (BECOMES[state]) return [409, { message: "Sandbox state change in progress" }];
    if (method === "DELETE") {
      const hooked = await daytona.hooks.delete?.();
      if (hooked) return hooked;
      await onDelete();
      daytona.sandboxes.delete(name);
      return [200, sandbox];
    }
    if (state !== (action === "start" ? "stopped" : "started"))
      return [400, { message: "Sandbox is not in valid state" }];
    if (action === "ssh-access") return [200, { token: SSH_TOKEN, sshCommand: `ssh ${SSH_TOKEN}@${host}` }];
    sandbox.state = action === "start" ? "starting" : "stopping";
    return [200, sandbox];
  }
  const server = createServer(async (request, response) => {
    const path = new URL(request.url, "http://host").pathname.split("/").slice(2).map(decodeURIComponent);
    const [status, body = {}] =
      request.headers.authorization === `Bearer ${KEY}`
        ? await answer(request.method, path, JSON.parse((await text(request)) || "{}"))
        : [401, { message: "Invalid credentials" }];
    response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.cleanups.push(() => void server.close().closeAllConnections());
  Object.assign(world.env, { DAYTONA_API_KEY: KEY, DAYTONA_API_URL: `http://127.0.0.1:${server.address().port}/api` });
  daytona.states = () => [...daytona.sandboxes.values()].map(({ state }) => state);
  return daytona;
}
