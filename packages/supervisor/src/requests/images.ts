// The images of a steer: whether an agent can see them, and storing them before the steer is accepted.
import type { LoadedImage, RunState, SteerRequest, StoredImage } from "@fabro/protocol";
import { FabroError, messageOf, parseStageSelector, selectorMatches, steeringStatusOf } from "@fabro/protocol";
import type { Jobs } from "../jobs/jobs.ts";
import type { Run } from "../runs/run.ts";
import { saveImages } from "../storage/images.ts";

/** Refuses images for a node that is known to take none. */
export function checkNodeSees({ spec }: RunState, nodeId: string, advice = ""): void {
  if (spec.text_only && Object.hasOwn(spec.text_only, nodeId))
    throw new FabroError(
      "images_not_supported",
      `${nodeId} uses ${spec.text_only[nodeId]}, which cannot see images, so nothing was sent.${advice}`,
    );
}

/** Refuses images if a running stage that would get them cannot see, or else if no stage ahead can. */
export function checkCanSee(state: RunState, selector: string | null | undefined): void {
  const running = [...state.activeStages].filter(({ id, kind }) =>
    selector ? selectorMatches(selector, id) : kind === "agent",
  );
  const advice = " Describe it in words, or name another stage with --stage.";
  for (const { id, nodeId, isTextOnly } of running) {
    checkNodeSees(state, nodeId, advice);
    if (isTextOnly)
      throw new FabroError("images_not_supported", `The agent of ${id} takes no images, so nothing was sent.${advice}`);
  }
  if (selector) return checkNodeSees(state, parseStageSelector(selector).nodeId, advice);
  if (running.length > 0 || !state.spec.text_only) return;
  const ahead = steeringStatusOf(state).ahead.filter(({ handler_type }) => handler_type === "agent");
  const [first] = ahead;
  if (first && ahead.every(({ node_id }) => Object.hasOwn(state.spec.text_only ?? {}, node_id)))
    checkNodeSees(state, first.node_id, advice);
}

function imageOfEarlierSteer({ steers }: RunState, id: string): StoredImage {
  const found = [...steers.all.values()].flatMap(({ images = [] }) => images).find((image) => image.id === id);
  if (found) return found;
  throw new FabroError("image_not_found", `None of the run's steers has the image ${id}.`);
}

/** The steer's images in order. The new ones have their bytes, and are not yet stored. */
export function prepareImages(
  { state }: Run,
  given: NonNullable<SteerRequest["images"]>,
  jobs: Jobs,
): Promise<(StoredImage | LoadedImage)[]> {
  return Promise.all(
    given.map(async (image, at) =>
      "id" in image ? imageOfEarlierSteer(state, image.id) : jobs.shrinkImage(image, at),
    ),
  );
}

/** Rejects with `journal_unavailable`. */
export async function storeImages({ files }: Run, images: readonly (StoredImage | LoadedImage)[]): Promise<void> {
  await saveImages(
    files,
    images.filter((image) => "base64" in image),
  ).catch((cause: unknown) => {
    throw new FabroError("journal_unavailable", `Cannot write to ${files.images}: ${messageOf(cause)}.`, { cause });
  });
}
