import { describeImage, mediaTypeOf, messageOf, type StoredImage } from "@fabro/protocol";
import { type ReactNode, useEffect, useState } from "react";
import { client } from "../data/connection.ts";

const MAX_HEIGHT_REM = 24;

/** An `img` cannot send the browser key, and the page's policy allows no `blob:`, so the image becomes a data URL. */
async function dataUrlOf(runId: string, id: string): Promise<string> {
  const bytes = await client.download("getImage", [runId, id]);
  return `data:${mediaTypeOf({ id })};base64,${btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""))}`;
}

function Picture({ runId, image }: { runId: string; image: StoredImage }): ReactNode {
  const [loaded, setLoaded] = useState<{ url?: string; problem?: string }>({});
  useEffect(() => {
    dataUrlOf(runId, image.id).then(
      (url) => setLoaded({ url }),
      (error: unknown) => setLoaded({ problem: messageOf(error) }),
    );
  }, [runId, image.id]);
  // Space is reserved before the image loads, so that the transcript does not move.
  const ratio = image.width / image.height;
  const size = { aspectRatio: ratio, width: `min(100%, ${image.width}px, ${MAX_HEIGHT_REM * ratio}rem)` };
  return (
    <figure className="picture">
      {!loaded.problem && <div style={size}>{loaded.url && <img src={loaded.url} alt={image.name} />}</div>}
      <figcaption>{[describeImage(image), loaded.problem].filter(Boolean).join(": ")}</figcaption>
    </figure>
  );
}

export function Pictures({ runId, images = [] }: { runId: string; images?: readonly StoredImage[] }): ReactNode {
  return images.map((image, at) => <Picture key={at} runId={runId} image={image} />);
}
