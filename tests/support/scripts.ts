// Common scripts for the model mock.

import type { ModelRequest, Reply, Responder, Step } from "./model/index.ts";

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
