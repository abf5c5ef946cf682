import type { LineComment, Steer, SteerKind } from "@fabro/protocol";
import { textForComments, textForImages } from "@fabro/protocol";
import { type Stored, stored } from "../data/stored.ts";
import { joinAttachments, type KeptImage } from "./files.ts";

/** All that is in a run's composer. */
export interface Draft {
  text: string;
  /** Empty for every agent. */
  stage: string;
  /** What Enter sends it as. A steer that comes back to the box keeps its kind. */
  kind: SteerKind;
  attachment: string;
  comments: LineComment[];
  /** One with an `id` is stored with the run already. */
  images: (KeptImage | { id: string; name: string })[];
  remembers: boolean;
  /** Why there is text that the user did not type here. */
  note?: string;
}

export const NO_DRAFT: Draft = {
  text: "",
  stage: "",
  kind: "append",
  attachment: "",
  comments: [],
  images: [],
  remembers: false,
};

export const draftOf = (runId: string): Stored<Draft> => stored(`composer ${runId}`, NO_DRAFT);

export function isBlank({ text, attachment, comments, images }: Draft): boolean {
  return text.trim() === "" && attachment === "" && comments.length + images.length === 0;
}

export function changeDraft(runId: string, change: (draft: Draft) => Partial<Draft>): void {
  const draft = draftOf(runId);
  draft.set({ ...draft.get(), ...change(draft.get()) });
}

/** Puts `earlier` before whatever the box holds. */
export function returnToDraft(runId: string, earlier: Draft): void {
  changeDraft(runId, (typed) => {
    if (isBlank(typed)) return earlier;
    return {
      // The earlier one's stage and kind win, or it would reach agents that it was not meant for.
      ...earlier,
      stage: earlier.stage || typed.stage,
      remembers: earlier.remembers || typed.remembers,
      text: [earlier.text, typed.text].filter(Boolean).join("\n"),
      attachment: joinAttachments(earlier.attachment, typed.attachment).attachment,
      comments: [...earlier.comments, ...typed.comments],
      images: [...earlier.images, ...typed.images],
    };
  });
}

/** A steer that was withdrawn or dropped, as it was typed. */
export function draftOfSteer({ text, stage = "", kind, attachment = "", comments = [], images = [] }: Steer): Draft {
  const isSupplied = text === (comments.length > 0 ? textForComments(comments) : textForImages(images.length));
  return {
    ...NO_DRAFT,
    text: isSupplied ? "" : text,
    stage,
    kind,
    attachment,
    comments,
    images: images.map(({ id, name }) => ({ id, name })),
  };
}

/** For a run that another has taken over from. */
export function moveDraft(from: string, to: string): void {
  const draft = draftOf(from).get();
  if (!isBlank(draft)) returnToDraft(to, { ...draft, stage: "" });
  draftOf(from).set(NO_DRAFT);
}
