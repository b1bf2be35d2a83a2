// Arranges entries as the thread shows them: each result and sub-agent with its call.

import { type Entry, visibleEntries } from "@everturn/client";

export interface CallOutcome {
  result?: Entry;
  /** The sub-agent that it started. */
  child?: number;
}

export interface Row {
  entry: Entry;
  calls: Map<string, CallOutcome>;
  /** The last entry that belongs to it, which is where a fork branches off. */
  through: number;
  /** The message that it answers, if that is loaded. */
  question?: number;
}

const SHOWN = ["user", "assistant", "compaction", "reset", "error"];

export function rowsOf(entries: readonly Entry[], isAnswering: boolean): Row[] {
  const rows: Row[] = [];
  // Some models reuse call ids, so an id means its latest call.
  const callers = new Map<string | undefined, Row>();
  let question: number | undefined;
  for (const entry of visibleEntries(entries, isAnswering)) {
    if (entry.kind === "tool_result") {
      const caller = callers.get(entry.call_id);
      if (!caller) continue;
      caller.calls.get(entry.call_id!)!.result = entry;
      caller.through = entry.seq;
    } else if (entry.kind === "subagent.started") {
      const { conversation, call_id } = entry.data as { conversation: number; call_id: string };
      const call = callers.get(call_id)?.calls.get(call_id);
      if (call) call.child = conversation;
    } else if (SHOWN.includes(entry.kind)) {
      if (entry.kind === "user") question = entry.seq;
      const row: Row = { entry, calls: new Map(), through: entry.seq, question };
      for (const block of entry.content) {
        if (block.type !== "tool_call") continue;
        row.calls.set(block.id, {});
        callers.set(block.id, row);
      }
      rows.push(row);
    }
  }
  return rows;
}
