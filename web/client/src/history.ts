import type { Block, Entry } from "./wire.ts";

/** The text blocks, joined. */
export function textOf(content: string | readonly Block[] = []): string {
  if (typeof content === "string") return content;
  return content.map((block) => (block.type === "text" ? block.text : "")).join("");
}

/**
 * The entries that a person should read: none that a rewind hid, and no cut-off attempt that another
 * replaced. `isAnswering` says that there is text in flight, which replaces such an attempt too.
 */
export function visibleEntries(entries: readonly Entry[], isAnswering = false): Entry[] {
  const visible: Entry[] = [];
  let through = Infinity;
  let isReplaced = isAnswering;
  for (const entry of entries.toReversed()) {
    if (entry.seq > through) continue;
    if (entry.kind === "rewind") through = entry.to ?? 0;
    else if (!(entry.aborted && !entry.stopped && isReplaced)) visible.push(entry);
    if (entry.kind === "assistant" || entry.kind === "error") isReplaced = entry.kind === "assistant";
  }
  return visible.reverse();
}
