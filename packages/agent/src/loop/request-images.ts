// The images of a model request, and recovering when the provider will not take them.
import { imagesIn, type ModelError, type Turn } from "@fabro/models/client";
import type { StoredImage } from "@fabro/protocol";
import { untilAborted } from "@fabro/system";
import { IMAGES_REFUSED } from "../conversation/conversation.ts";
import { imagesToShow, withImagesLoaded } from "../conversation/images.ts";
import type { Session } from "../session.ts";
import { currentModel } from "./ask-model.ts";

const ABOUT_IMAGES = /(?<![a-z])(?:images?|vision|multi-?modal|media[ _]type)(?![a-z])/i;
/** Local servers report a model that cannot see with HTTP 500, which would otherwise be waited out. */
const CANNOT_SEE = /image input|not support image/i;

function shownIn(session: Session): Set<StoredImage> {
  const { turns, hiddenImages } = session.conversation;
  return session.models.canSee(currentModel(session)) ? imagesToShow(turns, hiddenImages) : new Set();
}

export function hasImages({ conversation }: Session): boolean {
  return conversation.turns.some((turn) => imagesIn(turn).length > 0);
}

export function turnsWithImages(session: Session, round: AbortSignal): Promise<Turn[]> {
  const { conversation, models, reporter, visit } = session;
  const { turns, hiddenImages } = conversation;
  const choice = currentModel(session);
  const canSee = models.canSee(choice);
  const shown = shownIn(session);
  const fresh = turns.slice(turns.findLastIndex(({ role }) => role === "assistant") + 1).flatMap(imagesIn);
  const unseen = fresh.filter((image) => !shown.has(image) && !hiddenImages.has(image)).map(({ name }) => name);
  if (unseen.length > 0) {
    const cause = canSee
      ? "One request cannot hold all the images, so the agent"
      : `${choice.model} cannot see images, so it`;
    const message = `${cause} got only the names of ${unseen.join(", ")}.`;
    reporter.emit({ event: "agent.warning", properties: { kind: "images_not_shown", message, visit } });
  }
  const why = (image: StoredImage): string => {
    if (!canSee) return "you cannot see images. Say so if you need it";
    return hiddenImages.has(image) ? "the provider refused it" : "it was removed to make room for newer images";
  };
  return untilAborted(withImagesLoaded(turns, shown, reporter.images, why), round);
}

/** If the error may be caused by the request's images, hides some, so that they do not fail every later request. */
export function hideRefusedImages(session: Session, { kind, status, message: said }: ModelError): boolean {
  const isCause =
    (kind === "refused" && ABOUT_IMAGES.test(said)) ||
    (kind === "transient" && CANNOT_SEE.test(said)) ||
    status === 413;
  if (!isCause || session.conversation.retryState.isCompacting || shownIn(session).size === 0) return false;
  const message = `${said} Trying again with fewer images.`;
  session.reporter.emit({
    event: "agent.warning",
    properties: { kind: IMAGES_REFUSED, message, visit: session.visit },
  });
  return true;
}
