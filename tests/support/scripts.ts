// Common scripts for the model mock.

import { setTimeout as sleep } from "node:timers/promises";
import { type ModelRequest, type Reply, type Responder, type Step, text, waitFor } from "./model/index.ts";

/** One reply for each request. The last is repeated. */
export function inTurn(...replies: (Reply | Responder)[]): Responder {
  return (request) => {
    const reply = replies.length > 1 ? replies.shift()! : replies[0];
    return typeof reply === "function" ? reply(request) : reply;
  };
}

/** Answers a question with these steps, and tool results by repeating them. */
export function callThenReport(...steps: Step[]): Responder {
  return ({ results }) => (results.length > 0 ? results.map(({ text }) => text).join(" | ") : steps);
}

/** What a request shows the model, as lines such as "user: Hello". */
export function shown({ messages }: ModelRequest): string[] {
  return messages.map(({ role, text, results }) =>
    `${role}: ${role === "tool" ? results.map((result) => result.text).join(" | ") : text}`.trimEnd(),
  );
}

/** "w0 ", "w1 " and so on, which show a word that is lost, repeated or out of order. */
export function words(count: number, first = 0): string[] {
  return Array.from({ length: count }, (_, index) => `w${first + index} `);
}

/** Text whose deltas are due at fixed times from now, so that a slow machine does not lengthen it. */
export function paced(deltas: string[], everyMs: number): Step {
  const due = (index: number) => waitFor(sleep(index * everyMs, undefined, { ref: false }));
  return text(deltas.flatMap((delta, index) => [due(index), delta]));
}

/** Whether this is a compaction's request. */
export const asksForSummary = ({ lastUserText }: ModelRequest) => lastUserText.includes("<transcript>");
