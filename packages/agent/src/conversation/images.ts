// Decides which of a conversation's images a request shows. Every request repeats them, so they must not pile up.
import { imagesIn, type Turn, type TurnImage } from "@fabro/models/client";
import type { ImageStore, StoredImage } from "@fabro/protocol";
import { MAX_IMAGE_BYTES, MAX_IMAGES } from "@fabro/protocol";

/** In Base64 these bytes are 14 MB, and Gemini's limit for a whole request is 20 MB. */
const MAX_BYTES = MAX_IMAGES * MAX_IMAGE_BYTES;
const MAX_COUNT = 20;

const ofOperator = (turn: Turn): readonly StoredImage[] => (turn.role === "user" ? imagesIn(turn) : []);
const ofTools = (turn: Turn): readonly StoredImage[] => (turn.role === "user" ? [] : imagesIn(turn));

function fits(images: ReadonlySet<StoredImage>, share: number): boolean {
  return (
    images.size <= MAX_COUNT * share && [...images].reduce((sum, { bytes }) => sum + bytes, 0) <= MAX_BYTES * share
  );
}

/**
 * The images to show, out of those not `hidden`. Tools' images leave first, since the agent can fetch them again.
 * They leave several at a time, because each removal costs the provider's prompt cache.
 */
export function imagesToShow(turns: readonly Turn[], hidden: ReadonlySet<StoredImage> = new Set()): Set<StoredImage> {
  const shown = new Set<StoredImage>();
  const removeUntil = (share: number, images: readonly StoredImage[]): void => {
    for (const image of images) if (!fits(shown, share)) shown.delete(image);
  };
  const earlierOfTools: StoredImage[] = [];
  for (const turn of turns) {
    for (const image of imagesIn(turn)) if (!hidden.has(image)) shown.add(image);
    if (!fits(shown, 1)) {
      removeUntil(0.5, earlierOfTools);
      removeUntil(1, [...ofTools(turn).slice(0, -1), ...shown]);
    }
    earlierOfTools.push(...ofTools(turn));
  }
  return shown;
}

/** What to hide after a provider has refused a request for its images: the tools' first, and then the operator's. */
export function imagesToHide(turns: readonly Turn[], hidden: ReadonlySet<StoredImage>): StoredImage[] {
  const [tools = [], operator = []] = [ofTools, ofOperator].map((of) =>
    turns.flatMap(of).filter((image) => !hidden.has(image)),
  );
  return tools.length > 0 ? tools : operator;
}

/** The operator's images that stay through a compaction. */
export function imagesToKeep(turns: readonly Turn[]): StoredImage[] {
  return turns.flatMap(ofOperator).slice(-MAX_IMAGES);
}

/** The turns for a request, with the bytes of the `shown` images. Each other image is replaced by a note with `why`. */
export async function withImagesLoaded(
  turns: readonly Turn[],
  shown: ReadonlySet<StoredImage>,
  store: ImageStore,
  why: (image: StoredImage) => string,
): Promise<Turn[]> {
  const loaded = new Map(await Promise.all([...shown].map(async (image) => [image, await store.load(image)] as const)));
  const fill = (text: string, images: readonly StoredImage[] = []): [string, TurnImage[]] => {
    const notes = images
      .filter((image) => !loaded.get(image))
      .map((image) => `[${image.name} is not shown: ${shown.has(image) ? "its file is gone" : why(image)}.]`);
    return [[text, ...notes].join("\n"), images.flatMap((image) => loaded.get(image) ?? [])];
  };
  return turns.map((turn) => {
    if (imagesIn(turn).length === 0) return turn;
    if (turn.role === "user") {
      const [text, images] = fill(turn.text, turn.images);
      return { ...turn, text, images };
    }
    const results = [...turn.results].map(([id, result]) => {
      const [output, images] = fill(result.output, result.images);
      return [id, { ...result, output, images }] as const;
    });
    return { ...turn, results: new Map(results) };
  });
}
