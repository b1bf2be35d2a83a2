// Fits pictures to the server's limits.

import type { ImageBlock } from "@everturn/client";

const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
/** Models scale anything larger down themselves. The server takes 8000. */
const LONGEST_SIDE = 2000;
/** Well under the server's 5 MiB of base64, because a picture is sent to the model again on every turn. */
const MOST_BYTES = 1024 * 1024;
const MOST_IN_A_MESSAGE = 20;
const MOST_BASE64_IN_A_MESSAGE = 12 * 1024 * 1024;

export const dataUrl = ({ media_type, data }: ImageBlock): string => `data:${media_type};base64,${data}`;

export async function readImage(file: File): Promise<ImageBlock> {
  const bitmap = await createImageBitmap(file).catch(() => {
    throw new Error(`“${file.name}” is not a picture that this browser can read.`);
  });
  const side = Math.max(bitmap.width, bitmap.height);
  let fitted: Blob | undefined = TYPES.includes(file.type) && side <= LONGEST_SIDE ? file : undefined;
  for (let scale = Math.min(1, LONGEST_SIDE / side); !fitted || fitted.size > MOST_BYTES; scale *= 0.75) {
    fitted = await toJpeg(bitmap, scale);
  }
  bitmap.close();
  return { type: "image", media_type: fitted.type, data: await toBase64(fitted) };
}

/** Throws if one message cannot hold them all. */
export function checkImages(images: ImageBlock[]): ImageBlock[] {
  const size = images.reduce((sum, { data }) => sum + data.length, 0);
  if (images.length > MOST_IN_A_MESSAGE || size > MOST_BASE64_IN_A_MESSAGE) {
    throw new Error("This message has no room for more pictures.");
  }
  return images;
}

function toJpeg(bitmap: ImageBitmap, scale: number): Promise<Blob> {
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.max(1, Math.round(side * scale)));
  const canvas = new OffscreenCanvas(width, height);
  const context = canvas.getContext("2d")!;
  // JPEG has no transparency, which would otherwise turn black.
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  return canvas.convertToBlob({ type: "image/jpeg", quality: 0.85 });
}

function toBase64(blob: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve((reader.result as string).split(",")[1]);
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}
