// The images in a request of any format, and the providers' rules for them.
const SIGNATURES = { "image/png": "89504e47", "image/jpeg": "ffd8ff" };
const MAX_BASE64_LENGTH = 5 * 2 ** 20;
const MAX_REQUEST_LENGTH = 20e6;

function imageOf({ type, source, inlineData, image_url }) {
  if (type === "image") return { mediaType: source.media_type, base64: source.data };
  if (inlineData) return { mediaType: inlineData.mimeType, base64: inlineData.data };
  const [, mediaType, base64] = /^data:([^;]+);base64,(.*)$/.exec(image_url?.url ?? image_url ?? "") ?? [];
  return base64 && { mediaType, base64 };
}

export function imagesIn(value) {
  if (typeof value !== "object" || value === null) return [];
  const image = imageOf(value);
  return image ? [{ ...image, bytes: Buffer.from(image.base64, "base64") }] : Object.values(value).flatMap(imagesIn);
}

export function badImageIn({ images, history, raw, model, wire }) {
  if (images.length === 0) return undefined;
  if (model === "deepseek-v4-pro") return "unknown variant `image_url`, expected `text`";
  if (wire === "chat" && imagesIn(history.filter(({ role }) => role !== "user")).length > 0)
    return "only a user message may hold an image";
  if (images.some(({ mediaType, bytes }) => !bytes.toString("hex", 0, 4).startsWith(SIGNATURES[mediaType])))
    return "an image does not match its media type";
  if (images.some(({ base64 }) => base64.length > MAX_BASE64_LENGTH)) return "an image exceeds 5 MB";
  return raw.length > MAX_REQUEST_LENGTH ? "the request is too large" : undefined;
}
