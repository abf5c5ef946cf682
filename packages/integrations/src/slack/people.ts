import type { SlackApi } from "./api.ts";

const MEMBER_ID = /^<?@?([UW][A-Z0-9]{6,})>?$/;

interface Profile {
  name?: string;
  real_name?: string;
  profile?: { display_name?: string };
}

/** The names of the people who may steer. Nothing waits long for them, and without them a member id stands in. */
export class People {
  readonly #api: SlackApi;
  readonly #names = new Map<string, string[]>();

  constructor(api: SlackApi) {
    this.#api = api;
  }

  async learn(ids: readonly string[]): Promise<void> {
    const learning = ids
      .filter((id) => !this.#names.has(id))
      .map(async (id) => {
        const { user } = await this.#api.call<{ user: Profile }>("users.info", { user: id });
        this.#names.set(
          id,
          [user.profile?.display_name, user.real_name, user.name].filter((name): name is string => Boolean(name)),
        );
      });
    await Promise.allSettled(learning);
  }

  nameOf(id: string): string {
    return this.#names.get(id)?.[0]?.slice(0, 200) ?? id;
  }

  /** Whom a gate's `to` means: a member id, or the name of exactly one of `allowed`. */
  find(to: string, allowed: readonly string[]): string | undefined {
    const wanted = to.trim().replace(/^@/, "").toLowerCase();
    const fitting = allowed.filter((id) =>
      [id, ...(this.#names.get(id) ?? [])].some((name) => name.toLowerCase() === wanted),
    );
    return fitting.length === 1 ? fitting[0] : MEMBER_ID.exec(to.trim())?.[1];
  }
}
