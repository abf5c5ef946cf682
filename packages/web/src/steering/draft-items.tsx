import { byteLength, placeOf } from "@fabro/protocol";
import type { ReactNode } from "react";
import { Path } from "../ui/parts.tsx";
import { Chip, ImageChip } from "./attachments.tsx";
import { changeDraft, type Draft } from "./draft.ts";

/** The comments, images and attached text that go with a draft. */
export function DraftItems({ runId, draft }: { runId: string; draft: Draft }): ReactNode {
  const { comments, images, attachment } = draft;
  const remove = (list: "comments" | "images", index: number) => (): void =>
    changeDraft(runId, (now) => ({ [list]: now[list].toSpliced(index, 1) }));
  if (comments.length + images.length + attachment.length === 0) return null;
  return (
    <ul className="chips" aria-label="Goes with the steer">
      {comments.map((comment, index) => (
        <Chip key={index} name={`the comment on ${placeOf(comment)}`} onRemove={remove("comments", index)}>
          <Path path={placeOf(comment)} />
          <span title={comment.text}>{comment.text}</span>
        </Chip>
      ))}
      {images.map((image, index) =>
        "key" in image ? (
          <ImageChip key={image.key} image={image} onRemove={remove("images", index)} />
        ) : (
          <Chip key={index} name={image.name} onRemove={remove("images", index)} />
        ),
      )}
      {attachment && (
        <Chip
          name={`Attached text, ${Math.ceil(byteLength(attachment) / 1024)} KiB`}
          onRemove={() => changeDraft(runId, () => ({ attachment: "" }))}
        />
      )}
    </ul>
  );
}
