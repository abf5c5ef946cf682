import { join } from "node:path";
import type { Graph, LoadedImage, NewImage } from "@fabro/protocol";
import { inThread, shrinkImage } from "@fabro/system";
import PQueue from "p-queue";
import type { DescribeAnswer, DescribeQuestion } from "./describe-thread.ts";
import type { JobTable } from "./job-thread.ts";

const MAX_GRAPH_MS = 20_000;
const MAX_MODEL_MS = 90_000;
/** Comparing or deleting a large workspace on a slow disk takes minutes. */
const MAX_JOB_MS = 600_000;

const JOB_DESCRIPTIONS: Record<keyof JobTable, string> = {
  checkWorkIsSaved: "Checking that the run's work is saved",
  deleteWorkspace: "Deleting the workspace",
  freeCopies: "Deleting the run's copies of ignored files",
  ignoredFiles: "Listing the run's ignored files",
  inheritSnapshots: "Linking the source run's snapshots",
  unsavedFiles: "Reading the run's snapshots",
  linkedStart: "Reading the run's snapshots",
  fileVersions: "Reading the lines that the comments name",
  secretsBelow: "Looking for the project's secrets",
  isApplied: "Reading the checkout",
  stepDiff: "Reading the step's changes",
  runDiff: "Reading the diff",
  updateWorkspace: "Updating the workspace",
  openMirror: "Packing the run's files",
  saveToMirror: "Storing the run's files",
  planPush: "Reading the run's work",
  followBranch: "Reading the pull request's branch",
  commitRound: "Committing the run's work",
  changedFiles: "Reading the run's changes",
  runChanges: "Reading the run's changes",
  stepChanges: "Reading the step's changes",
  artifacts: "Listing the run's artifacts",
  record: "Reading the run's journal",
};

/** Runs work that grows with a run's files, journal or graph in threads, so that it cannot delay steers. */
export class Jobs {
  readonly #distDirectory: () => string;
  readonly #jobs = new PQueue({ concurrency: 4 });
  /** A separate queue, so that slow drawings do not delay other jobs. */
  readonly #drawings = new PQueue({ concurrency: 2 });
  readonly #images = new PQueue({ concurrency: 2 });
  /** A separate queue, so that a large request with no image does not wait for the two image decoders. */
  readonly #bodies = new PQueue({ concurrency: 4 });
  readonly #pictures = new WeakMap<Graph, Map<string | undefined, Promise<string>>>();

  constructor(distDirectory: () => string) {
    this.#distDirectory = distDirectory;
  }

  run<Name extends keyof JobTable>(
    name: Name,
    ...args: Parameters<JobTable[Name]>
  ): Promise<Awaited<ReturnType<JobTable[Name]>>> {
    const limit = { what: JOB_DESCRIPTIONS[name], limitMs: MAX_JOB_MS };
    return this.#jobs.add(() => inThread(join(this.#distDirectory(), "job-thread.mjs"), { name, args }, limit));
  }

  /** In a thread of its own, so that the providers' clients are loaded neither here nor for other jobs. */
  describe(question: DescribeQuestion): Promise<DescribeAnswer> {
    const limit = { what: "Describing the work", limitMs: MAX_MODEL_MS };
    return inThread(join(this.#distDirectory(), "describe-thread.js"), question, limit);
  }

  /** Resolves with a smaller JSON body, or with nothing if it has no photo or cannot be read. */
  shrinkPhotosIn(body: Blob): Promise<Uint8Array | undefined> {
    const [distDirectory, limit] = [this.#distDirectory(), { what: "Reading the request", limitMs: MAX_JOB_MS }];
    return this.#bodies.add(() => inThread(join(distDirectory, "body-thread.mjs"), { body, distDirectory }, limit));
  }

  /** Rejects with `invalid_request` if it is not a usable image. `at` is its position in the request. */
  shrinkImage({ base64, name }: NewImage, at: number): Promise<LoadedImage> {
    return this.#images.add(() =>
      shrinkImage(Buffer.from(base64, "base64"), name ?? `image ${at + 1}`, { distDirectory: this.#distDirectory() }),
    );
  }

  shrinkImages(images: readonly NewImage[] = []): Promise<LoadedImage[]> {
    return Promise.all(images.map((image, at) => this.shrinkImage(image, at)));
  }

  /** Requests for the same picture share one drawing. */
  drawGraph(graph: Graph, direction?: "lr" | "tb"): Promise<string> {
    const pictures = this.#pictures.get(graph) ?? new Map<string | undefined, Promise<string>>();
    const limit = { what: "Drawing the graph", limitMs: MAX_GRAPH_MS };
    const draw = (): Promise<string> =>
      inThread(join(this.#distDirectory(), "graph-thread.mjs"), { graph, direction }, limit);
    const picture = pictures.get(direction) ?? this.#drawings.add(draw);
    this.#pictures.set(graph, pictures.set(direction, picture));
    picture.catch(() => pictures.delete(direction));
    return picture;
  }
}
