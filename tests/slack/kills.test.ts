// The whole flow under kill -9. Many channels go through it at once, each held at another step, so one
// kill falls between every two steps. The channels crate's own tests crash at every commit.

import assert from "node:assert/strict";
import { test } from "node:test";
import { gate, never, text, toolCall, until, waitFor } from "../support/index.ts";
import { startBot } from "./bot.ts";
import { type Call, MENTION } from "./workspace.ts";

const STEPS = [
  "users.info",
  "conversations.replies",
  "model: question",
  "chat.postMessage: card",
  "chat.update: card",
  "tool",
  "model: result",
  "chat.postMessage: preview",
  "chat.update: preview",
  "chat.update: answer",
  "chat.postMessage: rest",
];
const ANSWER = [`First second ${"a".repeat(6000)}`, `Rest ${"b".repeat(6000)}`];

function stepOf({ method, args }: Call): string {
  if (!method.startsWith("chat.")) return method;
  const kinds = { card: /^Approval/, answer: /^First second a/, preview: /^First/, rest: /^Rest/ };
  return `${method}: ${Object.entries(kinds).find(([, start]) => start.test(args.text))?.[0]}`;
}

test("a kill before or after any step neither drops nor doubles anything", async (t) => {
  const { slack, model, tools, worker, at, settled } = await startBot(t, { slack: { approvers: ["UBOSS"] } });
  const holds = STEPS.flatMap((step) => ["before", "after"].map((side) => ({ step, side })))
    .filter(({ step, side }) => side === "before" || step.startsWith("chat."))
    .map((hold, index) => ({ ...hold, channel: `C${100 + index}`, isReached: false }));
  const [seen, killed] = [new Set<string>(), gate()];

  /** Hangs, the first time that a channel's own step comes. */
  function pass<T>(about: string, step: string, perform: () => T): T | Promise<never> {
    seen.add(step);
    const hold = holds.find((it) => about.includes(it.channel) && it.step === step && !it.isReached);
    if (!hold) return perform();
    hold.isReached = true;
    if (hold.side === "after") perform();
    return never();
  }
  slack.intercept = (call, perform) => pass(call.args.channel ?? call.args.user ?? "", stepOf(call), perform);
  tools.on("refund", ({ args }) => pass(args.id, "tool", () => "refunded"));

  const roots = new Map(holds.map(({ channel }) => [channel, slack.write(channel, `U${channel}`, "Root")]));
  model.respond(({ messages, results }) => {
    const channel = /UC\d+/.exec(messages[0].text)![0].slice(1);
    if (results.length === 0)
      return pass(channel, "model: question", () => [toolCall("refund", { id: channel })]);
    const shown = (start: RegExp) =>
      waitFor(Promise.race([slack.saying(roots.get(channel)!, start), killed]));
    const rest = ANSWER.join("\n\n").slice("First second".length);
    return pass(channel, "model: result", () => [
      text(["First", shown(/^First/), " second", shown(/^First s/), rest]),
    ]);
  });

  const flows = [...roots.values()].map(async (root) => {
    await slack.announce(root);
    await slack.say(root, `U${root.channel}`, `${MENTION} refund it`);
    await slack.click(await slack.saying(root, /^Approval/), "Approve", "UBOSS");
    // No request of ours may be what wakes the objects.
    await slack.saying(root, /^Rest/);
  });
  await until(() => holds.every(({ isReached }) => isReached));
  assert.deepEqual(seen, new Set([...STEPS, "auth.test"]));
  await worker.restart();
  killed.open();
  await Promise.all(flows);

  for (const { channel, step, side } of holds) {
    const [root, why] = [roots.get(channel)!, `killed ${side} ${step}`];
    const [card, ...answer] = await settled(root);
    assert.match(card, /Approved by <@UBOSS>/, why);
    assert.deepEqual(answer, ANSWER, why);
    assert.equal(tools.calls.all.filter(({ args }) => args.id === channel).length, 1, why);
    assert.equal((await at(root).entries("user")).length, 2, why);
  }
});
