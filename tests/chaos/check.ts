// The promises that a chaos run must keep. Each rule yields what broke it.

import { isDeepStrictEqual } from "node:util";
import { type Entry, textOf } from "../support/index.ts";
import { answerOf, jobIn } from "./jobs.ts";
import type { Input, Seen } from "./seen.ts";

/** A call is given up after this many restarts. */
const PANICS_PER_CALL = 3;
const FAILURE = /^:warning: I could not answer/;
const CARD = /^Approval/;

const isAnswerTo = (tag: string) => (entry: Entry) =>
  entry.kind === "assistant" && !entry.aborted && textOf(entry) === answerOf(tag);
const isMessage = (tag: string) => (entry: Entry) =>
  entry.kind === "user" && jobIn(textOf(entry))?.tag === tag;

/** The entries from an input's message to the next one. */
function turnOf({ histories }: Seen, { conversation, tag }: Input): Entry[] {
  const entries = histories[conversation]?.entries ?? [];
  const start = entries.findIndex(isMessage(tag));
  const end = entries.findIndex(({ kind }, index) => index > start && kind === "user");
  return start < 0 ? [] : entries.slice(start, end < 0 ? undefined : end);
}

/** No fault here is a run's own doing, so none may end like this. */
export const wasGivenUp = (seen: Seen, input: Input) =>
  turnOf(seen, input).some(({ error, task }) => task === "everturn.run" && error.code === "restart_limit");

export const RULES = {
  *"no acknowledged input is lost"(seen) {
    for (const input of seen.inputs) {
      const { tag, endings, isSlack } = input;
      const turn = turnOf(seen, input);
      if (turn.length === 0) yield `${tag} is not in the history`;
      else if (wasGivenUp(seen, input)) yield `${tag} was given up`;
      else if (!turn.some(isAnswerTo(tag))) yield `${tag} has no answer`;
      else if (!isSlack && endings[0]?.text !== answerOf(tag)) yield `${tag} did not settle with its answer`;
    }
  },

  *"only a tool that panics is given up"(seen) {
    for (const input of seen.inputs.filter(({ kind }) => kind !== "panic")) {
      if (turnOf(seen, input).some((entry) => /given up|in a row/.test(textOf(entry) + entry.error?.message)))
        yield `a task of ${input.tag} was given up`;
    }
  },

  *"no input is answered twice"({ inputs, histories }) {
    for (const { tag, conversation, endings } of inputs) {
      const entries = histories[conversation]?.entries ?? [];
      if (entries.filter(isMessage(tag)).length > 1) yield `${tag} is stored twice`;
      if (entries.filter(isAnswerTo(tag)).length > 1) yield `${tag} has two answers`;
      if (endings.some((ending) => !isDeepStrictEqual(ending, endings[0])))
        yield `${tag} settled in two ways`;
    }
  },

  *"no unsafe tool runs twice"({ toolCalls }) {
    for (const [call, attempts] of Map.groupBy(toolCalls, ({ tool, id }) => `${tool} ${id}`)) {
      if (attempts[0].tool !== "lookup" && attempts.length > 1) yield `${call} ran ${attempts.length} times`;
      else if (attempts.some(({ key }) => key !== attempts[0].key)) yield `${call} ran under two keys`;
    }
  },

  *"no call runs before it is approved"({ toolCalls, inputs }) {
    for (const { id, at } of toolCalls.filter(({ tool }) => tool === "refund")) {
      if (at < (inputs.find(({ tag }) => tag === id)?.approvedAt ?? Infinity)) yield `refund ${id} ran`;
    }
  },

  *"no request is one that a provider or Slack would refuse"({ refusals }) {
    yield* refusals;
  },

  *"no Slack reply is dropped or doubled"(seen) {
    const inSlack = seen.inputs.filter(({ isSlack }) => isSlack);
    for (const [thread, inputs] of Map.groupBy(inSlack, ({ conversation }) => conversation)) {
      const owed = inputs.map((input) => answerOf(input.tag));
      const [posts, asked] = [seen.posts[thread], inputs.filter(({ kind }) => /approve|deny/.test(kind))];
      const replies = posts.filter((post) => !CARD.test(post));
      const said = replies.map((reply) => (FAILURE.test(reply) ? "a failure" : reply));
      if (!isDeepStrictEqual(said, owed)) yield `${thread} shows ${JSON.stringify(said)}`;
      for (const { tag } of asked) {
        if (posts.filter((post) => CARD.test(post) && post.includes(tag)).length > 1)
          yield `${tag} has two approval cards`;
      }
    }
  },

  *"history never changes"({ histories }) {
    for (const [id, { entries, watched, parent }] of Object.entries(histories)) {
      const inherited = parent ? histories[parent.id].entries.slice(0, parent.at) : [];
      if (entries.some(({ seq }, index) => seq !== index + 1)) yield `${id} has a gap`;
      for (const entry of [...watched, ...inherited]) {
        if (!isDeepStrictEqual(entry, entries[entry.seq - 1])) yield `entry ${entry.seq} of ${id} changed`;
      }
    }
  },

  *"a tool that panics ends with a visible error"(seen) {
    const culprits = seen.inputs.filter(({ kind }) => kind === "panic");
    for (const input of culprits) {
      const isShown = turnOf(seen, input).some(({ is_error, kind }) => is_error || kind === "error");
      if (!isShown) yield `${input.tag} shows no error`;
    }
    if (seen.crashes > culprits.length * PANICS_PER_CALL) yield `the runtime crashed ${seen.crashes} times`;
  },

  *"clients get no error but a lost connection or a 503"({ complaints }) {
    yield* complaints;
  },

  *"nothing is left running or armed"({ histories, armed }) {
    for (const [id, { status, tasks }] of Object.entries(histories)) {
      if (status !== "idle" || tasks.length > 0) yield `${id} is ${status}, with the tasks [${tasks}]`;
    }
    for (const object of armed) yield `${object} has an alarm`;
  },
} satisfies Record<string, (seen: Seen) => Iterable<string>>;

export type Rule = keyof typeof RULES;

/** The rules that were broken, each with its evidence. */
export function check(seen: Seen): Partial<Record<Rule, string[]>> {
  const results = Object.entries(RULES).map(([rule, breaches]) => [rule, [...breaches(seen)]] as const);
  return Object.fromEntries(results.filter(([, breaches]) => breaches.length > 0));
}
