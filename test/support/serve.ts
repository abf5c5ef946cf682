import { once } from "node:events";
import { createServer } from "node:http";

/** Starts a loopback server that lasts as long as the world, and gives its URL. */
export async function serve(world, handler, onConnect) {
  const server = createServer(handler);
  if (onConnect) server.on("connect", onConnect);
  await once(server.listen(0, "127.0.0.1"), "listening");
  world.cleanups.push(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://127.0.0.1:${server.address().port}`;
}
