// A short chaos run, and proof that each rule of its checker can fail. `npm run chaos` is the long run.

import assert from "node:assert/strict";
import { test } from "node:test";
import { textOf } from "../support/index.ts";
import { check, type Rule, RULES } from "./check.ts";
import { figures } from "./figures.ts";
import { answerOf } from "./jobs.ts";
import { runChaos } from "./run.ts";
import type { Seen } from "./seen.ts";

/** An input that was answered over HTTP, with its history and its entries there. */
function answered(seen: Seen) {
  const input = seen.inputs.find((it) => !it.isSlack && it.kind !== "panic")!;
  const history = seen.histories[input.conversation];
  const message = history.entries.find(({ submission }) => submission === input.tag)!;
  const answer = history.entries.find((entry) => !entry.aborted && textOf(entry) === answerOf(input.tag))!;
  return { input, history, message, answer };
}

const thread = (seen: Seen) => Object.values(seen.posts)[0];
const callTo = (seen: Seen, tool: string) => seen.toolCalls.find((call) => call.tool === tool)!;
const fork = (seen: Seen) => Object.values(seen.histories).find(({ parent }) => parent?.at)!;

/** Ways to falsify the record of a good run, by the rule that must notice. */
const FORGERIES: Record<Rule, ((seen: Seen) => unknown)[]> = {
  "no acknowledged input is lost": [
    (seen) => (answered(seen).message.content = []),
    (seen) => (answered(seen).answer.aborted = true),
    (seen) => (answered(seen).input.endings = [{ status: "running" }]),
    (seen) => {
      const failure = { kind: "error", task: "everturn.run", error: { code: "restart_limit" } };
      const entries = Object.values(seen.histories).flatMap(({ entries }) => entries);
      for (const entry of entries) if (entry.kind === "assistant") Object.assign(entry, failure);
    },
  ],
  "only a tool that panics is given up": [
    (seen) => (answered(seen).answer.content = [{ type: "text", text: "The call was given up" }]),
  ],
  "no input is answered twice": [
    (seen) => answered(seen).history.entries.push(answered(seen).message),
    (seen) => answered(seen).history.entries.push(answered(seen).answer),
    (seen) => answered(seen).input.endings.push({ status: "unanswered" }),
  ],
  "no unsafe tool runs twice": [
    (seen) => seen.toolCalls.push(callTo(seen, "deploy")),
    (seen) => seen.toolCalls.push({ ...callTo(seen, "lookup"), key: "another" }),
  ],
  "no call runs before it is approved": [
    (seen) => (callTo(seen, "refund").at = 0),
    (seen) => (callTo(seen, "refund").id = seen.inputs.find(({ kind }) => kind === "deny")!.tag),
  ],
  "no request is one that a provider or Slack would refuse": [(seen) => seen.refusals.push("no result")],
  "no Slack reply is dropped or doubled": [
    (seen) => thread(seen).pop(),
    (seen) => thread(seen).push(thread(seen).at(-1)!),
    (seen) => thread(seen).push(thread(seen).pop()!.slice(0, 5)),
    (seen) => thread(seen).push(thread(seen).find((post) => post.startsWith("Approval"))!),
  ],
  "history never changes": [
    (seen) => answered(seen).history.entries.splice(1, 1),
    (seen) => answered(seen).history.watched.push({ ...answered(seen).answer, content: [] }),
    (seen) => (fork(seen).entries[0].content = []),
  ],
  "a tool that panics ends with a visible error": [
    (seen) => {
      const { conversation } = seen.inputs.find(({ kind }) => kind === "panic")!;
      for (const entry of seen.histories[conversation].entries) delete entry.is_error;
    },
    (seen) => (seen.crashes += 4),
  ],
  "clients get no error but a lost connection or a 503": [(seen) => seen.complaints.push("500")],
  "nothing is left running or armed": [
    (seen) => (answered(seen).history.status = "running"),
    (seen) => answered(seen).history.tasks.push("everturn.compaction"),
    (seen) => seen.armed.push("c0"),
  ],
};

test("a short chaos run keeps every promise", async (t) => {
  const outcome = await runChaos({ seed: 1, conversations: 7, blows: 8, skipsLeases: true });
  assert.deepEqual(check(outcome.seen), {});
  const done = figures(outcome);
  for (const part of ["forks", "approvals", "scripts", "compactions", "Slack posts", "panics"]) {
    assert.ok(done[part] > 0, `the run had no ${part}`);
  }

  for (const rule of Object.keys(RULES) as Rule[]) {
    await t.test(`the checker notices unless ${rule}`, () => {
      for (const forge of FORGERIES[rule]) {
        const forged = structuredClone(outcome.seen);
        forge(forged);
        assert.ok(check(forged)[rule], String(forge));
      }
    });
  }
});
