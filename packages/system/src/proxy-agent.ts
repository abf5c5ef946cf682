import type { Agent } from "node:http";
import type { Socket } from "node:net";
import { checkServerIdentity } from "node:tls";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";

/** Left alone, the library checks the certificate of a bare IP address against "localhost". */
class TunnellingAgent extends HttpsProxyAgent<string> {
  override connect(...[request, options]: Parameters<HttpsProxyAgent<string>["connect"]>): Promise<Socket> {
    const check: typeof checkServerIdentity = (_, certificate) => checkServerIdentity(options.host ?? "", certificate);
    return super.connect(request, Object.assign({ checkServerIdentity: check }, options));
  }
}

export function proxyAgent(proxy: string, isSecure: boolean, ca: string[] | undefined): Agent {
  // HttpProxyAgent rewrites a request only when it connects, so it cannot use keep-alive.
  return isSecure ? new TunnellingAgent(proxy, { keepAlive: true, ca }) : new HttpProxyAgent(proxy, { ca });
}
