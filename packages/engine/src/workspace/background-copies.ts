import { Copier, type Workspace } from "@fabro/git";
import type { Environment } from "@fabro/protocol";

/** Copies ignored files, such as node_modules, into the workspace while it is made and the model is first asked. */
export class BackgroundCopies {
  readonly #controller = new AbortController();
  #copies: Copier | undefined;

  copierFor(workspace: Workspace, env: Environment): Copier {
    this.#copies ??= new Copier(workspace.copyPlace(), { env, signal: this.#controller.signal });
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
