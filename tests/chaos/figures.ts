import { wasGivenUp } from "./check.ts";
import type { Outcome } from "./run.ts";

/** What a run went through. A zero shows a part of it that tested nothing. */
export function figures({ seen, faults, modelRequests }: Outcome): Record<string, number> {
  const histories = Object.values(seen.histories);
  const entries = histories.flatMap(({ entries, parent }) => entries.slice(parent?.at ?? 0));
  const count = <T>(items: T[], matches: (item: T) => unknown) => items.filter(matches).length;
  const calls = new Set(seen.toolCalls.map(({ key }) => key));
  return {
    conversations: histories.length,
    forks: count(histories, ({ parent }) => parent),
    inputs: seen.inputs.length,
    "inputs given up at the restart limit": count(seen.inputs, (input) => wasGivenUp(seen, input)),
    "model requests": modelRequests,
    "tool calls": calls.size,
    "tool calls replayed": seen.toolCalls.length - calls.size,
    "tool calls cut off": count(entries, ({ content }) => /a restart|given up/.test(content[0]?.text)),
    approvals: count(seen.inputs, ({ approvedAt }) => approvedAt),
    scripts: count(entries, ({ tool }) => tool === "codemode"),
    "sub-agents": count(entries, ({ kind }) => kind === "subagent.started"),
    compactions: count(entries, ({ kind }) => kind === "compaction"),
    "Slack posts": Object.values(seen.posts).flat().length,
    panics: seen.crashes,
    ...Object.fromEntries(Object.entries(faults).toSorted()),
  };
}
