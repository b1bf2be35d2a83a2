import { existsSync } from "node:fs";
import path from "node:path";

const NAMES = ["chromium", "chromium-browser", "google-chrome"];

export const NO_CHROMIUM = `no browser: put ${NAMES.join(" or ")} on PATH, or its full path in CHROMIUM`;

/** The browser that the web chat's tests drive. */
export function findChromium(): string | undefined {
  const directories = process.env.PATH?.split(path.delimiter) ?? [];
  const candidates = NAMES.flatMap((name) => directories.map((directory) => path.join(directory, name)));
  return process.env.CHROMIUM || candidates.find((file) => existsSync(file));
}
