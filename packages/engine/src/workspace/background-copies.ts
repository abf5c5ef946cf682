import { Copier, type Workspace } from "@fabro/git";
import type { Environment, RunSpec } from "@fabro/protocol";

/** Attempts start together, so what one does in the background would delay the others' first model requests. */
export const ATTEMPT_DELAY_MS = 1000;

/** Copies ignored files, such as node_modules, into the workspace while it is made and the model is first asked. */
export class BackgroundCopies {
  readonly #controller = new AbortController();
  readonly #delayMs: number;
  #copies: Copier | undefined;

  constructor({ group }: RunSpec) {
    this.#delayMs = group ? ATTEMPT_DELAY_MS : 0;
  }

  copierFor(workspace: Workspace, env: Environment): Copier {
    this.#copies ??= new Copier(workspace.copyPlace(), {
      env,
      signal: this.#controller.signal,
      delayMs: this.#delayMs,
    });
    return this.#copies;
  }

  /** Waits for the copies at, above or below these absolute paths, or for all. */
  readonly ready = async (paths?: readonly string[]): Promise<void> => this.#copies?.ready(paths);

  /** Ends any copying. The next launch starts it again. */
  async stop(): Promise<void> {
    this.#controller.abort();
    await this.ready().catch(() => {});
  }
}
