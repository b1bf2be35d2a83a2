import sharp from "sharp";

/** A PNG file of one colour. */
export function png(background: string, width = 32, height = 32): Promise<Buffer<ArrayBuffer>> {
  const picture = sharp({ create: { width, height, channels: 3, background } }).png();
  return picture.toBuffer().then((file) => Buffer.from(file));
}

export const imageBlock = (file: Buffer) => ({ type: "image", data: file.toString("base64") });

export const imageResponse = (file: Buffer<ArrayBuffer>) =>
  new Response(file, { headers: { "content-type": "image/png" } });
