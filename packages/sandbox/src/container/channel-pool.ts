import { Channel } from "./channel.ts";
import type { Engine } from "./engine.ts";

/** Each is a `docker exec` process. */
const MAX_IDLE = 3;

/** The channels into a running container. One more than is in use stays open, so that an interrupt need not wait. */
export class ChannelPool {
  readonly #open: () => Promise<Channel>;
  #idle: Channel[] = [];
  #spare: Promise<Channel> | undefined;

  constructor(engine: Engine, container: string) {
    this.#open = () => Channel.open(engine, container);
  }

  async take(): Promise<Channel> {
    this.#idle = this.#idle.filter(({ isOpen }) => isOpen);
    const taking = this.#idle.pop() ?? this.#takeSpare();
    if (this.#idle.length === 0 && !this.#spare) {
      this.#spare = this.#open();
      // Whoever takes it sees the failure.
      this.#spare.catch(() => {});
    }
    const channel = await taking;
    return channel.isOpen ? channel : this.#open();
  }

  giveBack(channel: Channel): void {
    if (this.#idle.length < MAX_IDLE) this.#idle.push(channel);
    else channel.close();
  }

  #takeSpare(): Promise<Channel> {
    const spare = this.#spare ?? this.#open();
    this.#spare = undefined;
    return spare;
  }
}
