import { startCopies, type Workspace } from "@fabro/git";
import type { Environment } from "@fabro/protocol";

/** Copies ignored files, such as node_modules, into the workspace while the first model request is in flight. */
export class BackgroundCopies {
  readonly #controller = new AbortController();
  #copies: ReturnType<typeof startCopies> | undefined;

  start(workspace: Workspace, env: Environment): void {
    this.#copies = startCopies(workspace.copyPlace(), { env, signal: this.#controller.signal });
  }

  /** Waits for the copies at, above or below these absolute paths, or for all. */
  readonly ready = async (paths?: readonly string[]): Promise<void> => this.#copies?.ready(paths);

  /** Ends any copying. The next launch starts it again. */
  async stop(): Promise<void> {
    this.#controller.abort();
    await this.ready().catch(() => {});
  }
}
