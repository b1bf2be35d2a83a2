import { signal } from "@preact/signals";
import { sentence } from "./format.ts";

/** The latest failure of something that the user did. */
export const notice = signal("");

export function describe(error: unknown): string {
  // This is how `fetch` fails.
  if (error instanceof TypeError) return "The server cannot be reached.";
  return sentence(error instanceof Error ? error.message : String(error));
}
