import type { LoadedImage } from "../images.ts";
import type { EventDraft, LiveDraft, Scope } from "./events.ts";
import type { StoredImage } from "./values.ts";

/** How the code inside a worker reaches the journal. */
export interface Reporter {
  /** By the time this returns, the worker's own folds have seen the event. */
  emit(draft: EventDraft): void;
  /** Sends an event that is not journaled. It may be dropped when the pipe is backed up. */
  live(draft: LiveDraft): void;
  /** Resolves once every event so far is on disk, or rejects if the worker stops. Await it before a side effect. */
  synced(): Promise<void>;
  /** Appends to a stage's log. When the pipe is backed up, returns a promise for the writer to wait on. */
  log(stageId: string, text: string): Promise<void> | undefined;
  /** Stores a file beside the journal. It is there by the time any later event is synced. */
  artifact(path: string, bytes: Uint8Array): void;
  images: ImageStore;
}

/** The images beside the journal. */
export interface ImageStore {
  /** Returns the image without its bytes, for an event. */
  store(image: LoadedImage): StoredImage;
  /** Undefined if its file is gone. */
  load(image: StoredImage): Promise<LoadedImage | undefined>;
}

export function withScope(reporter: Reporter, scope: Scope): Reporter {
  return {
    ...reporter,
    emit: (draft) => reporter.emit({ ...scope, ...draft }),
    live: (draft) => reporter.live({ ...scope, ...draft }),
  };
}
