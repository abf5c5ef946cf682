import { once } from "node:events";
import type { Server } from "node:http";
import type { AddressInfo } from "node:net";
import { hostname, networkInterfaces } from "node:os";
import type { Address, Environment } from "@fabro/protocol";
import { DEFAULT_ADDRESS, FabroError, isLoopback, messageOf, parseAddress } from "@fabro/protocol";
import { type Home, readServerFlags, readWebEnvironments, realPathOf, saveServerFlags, scopeOf } from "@fabro/system";
import PQueue from "p-queue";

interface Listening {
  server: Server;
  address: Address;
}

const isEveryAddress = (host: string): boolean => host === "0.0.0.0" || host === "[::]";

/** The supervisor's TCP listener, which is off until requested. */
export class Web {
  readonly #home: Home;
  readonly #createServer: () => Server;
  readonly #turns = new PQueue({ concurrency: 1 });
  #listening: Listening | undefined;
  #publicUrl: string | undefined;

  constructor(home: Home, createServer: () => Server) {
    this.#home = home;
    this.#createServer = createServer;
    this.#publicUrl = readServerFlags(home).public_url;
  }

  get url(): string | null {
    const address = this.#listening?.address;
    return address
      ? `http://${isEveryAddress(address.host) ? hostname().toLowerCase() : address.host}:${address.port}`
      : null;
  }

  /** The origin of the user's HTTPS proxy. */
  get publicUrl(): string | undefined {
    return this.#publicUrl;
  }

  pageOf(runId: string): string | null {
    return this.url && `${this.#publicUrl ?? this.url}/runs/${runId}`;
  }

  /** The environment of the last `fabro web` in this repository, or in this directory if it is in none. */
  environmentFor(checkout: string): Environment | undefined {
    return readWebEnvironments(this.#home).find((kept) => realPathOf(scopeOf(kept)) === realPathOf(checkout))?.env;
  }

  /** Guards against DNS rebinding by accepting only our own host names. Any port is fine, for tunnels. */
  isOurName(host: string): boolean {
    const bound = this.#listening?.address.host ?? "";
    if (isLoopback(host) || host === bound) return true;
    const addresses = Object.values(networkInterfaces()).flatMap((list = []) => list.map(({ address }) => address));
    return isEveryAddress(bound) && [hostname().toLowerCase(), ...addresses].includes(host.replace(/^\[|\]$/g, ""));
  }

  /** Resolves with the URL. The address is saved, so that an open page can reconnect to the next supervisor. */
  listen(bind: string | undefined, publicUrl: string | null = this.#publicUrl ?? null): Promise<string> {
    return this.#turns.add(async () => {
      const wanted = bind === undefined ? undefined : parseAddress(bind);
      const onAnyPort = (): Promise<Listening> => this.#open({ ...DEFAULT_ADDRESS, port: 0 });
      // A proxy is set up for one port, and would hand sign-in links to whatever else listens there.
      this.#listening ??= await (wanted || publicUrl
        ? this.#open(wanted ?? DEFAULT_ADDRESS)
        : this.#open(DEFAULT_ADDRESS).catch(onAnyPort));
      const { host, port } = this.#listening.address;
      if (wanted && (wanted.host !== host || (wanted.port || port) !== port))
        throw new FabroError(
          "cannot_listen",
          `The supervisor already listens on ${host}:${port}. To move it: fabro server restart --bind ${bind}`,
        );
      this.#publicUrl = publicUrl ? new URL(publicUrl).origin : undefined;
      saveServerFlags(this.#home, {
        ...readServerFlags(this.#home),
        bind: `${host}:${port}`,
        public_url: this.#publicUrl,
      });
      return this.url ?? "";
    });
  }

  close(): void {
    this.#listening?.server.close().closeAllConnections();
  }

  async #open({ host, port }: Address): Promise<Listening> {
    const server = this.#createServer();
    await once(server.listen(port, host.replace(/^\[|\]$/g, "")), "listening").catch((cause: unknown) => {
      throw new FabroError(
        "cannot_listen",
        `Cannot listen on ${host}:${port}: ${messageOf(cause)}. Name another address with --bind.`,
        { cause },
      );
    });
    return { server, address: { host, port: (server.address() as AddressInfo).port } };
  }
}
