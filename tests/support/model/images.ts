// Images are really decoded, as the services do.

import sharp from "sharp";
import { demand, Refusal } from "./faults.ts";
import type { Image, Message } from "./request.ts";

export interface ImageLimits {
  count: number;
  base64Bytes: number;
  side(count: number): number;
  /** The one of the usual four types that it does not take. */
  refusedType?: string;
}

export const openaiImageLimits: ImageLimits = { count: 500, base64Bytes: 20 << 20, side: () => Infinity };

export const mediaTypes = ["image/png", "image/jpeg", "image/gif", "image/webp"];

export function imageAt(url: string): Image {
  if (/^https?:\/\//.test(url)) return { url };
  const head = /^data:([^;,]+);base64,/.exec(url);
  demand(head, "Invalid image URL: expected an HTTP URL or a base64 data URL.", {
    code: "invalid_image_url",
  });
  return { mediaType: head[1], data: url.slice(head[0].length) };
}

export async function checkImages(messages: Message[], limits: ImageLimits): Promise<void> {
  const images = messages
    .flatMap((message) => [message, ...message.results])
    .flatMap((holder) => holder.images);
  demand(images.length <= limits.count, `Too many images: ${images.length} > ${limits.count}`);
  const side = limits.side(images.length);
  for (const { mediaType = "", data } of images) {
    if (data === undefined) continue;
    demand(
      mediaTypes.includes(mediaType) && mediaType !== limits.refusedType,
      `Unsupported image type ${mediaType}`,
    );
    demand(
      data.length <= limits.base64Bytes,
      `image exceeds the maximum: ${data.length} bytes > ${limits.base64Bytes}`,
    );
    const bytes = Buffer.from(data, "base64");
    demand(bytes.toString("base64") === data, "image: invalid base64 data");
    const { format, width, height } = await decode(bytes);
    demand(mediaType === `image/${format}`, `Image does not match the provided media type ${mediaType}`);
    demand(Math.max(width, height) <= side, `image dimensions exceed max allowed size: ${side} pixels`);
  }
}

async function decode(bytes: Buffer) {
  try {
    await sharp(bytes).raw().toBuffer();
    return await sharp(bytes).metadata();
  } catch {
    throw new Refusal("Could not process image");
  }
}
