import assert from "node:assert/strict";
import { test } from "node:test";
import { gate, until } from "../support/index.ts";
import { startBot } from "./bot.ts";
import { limited, MENTION } from "./workspace.ts";

const THREADS = 200;
/** Slack's own limit of about one a second would make this test take minutes. */
const POSTS_PER_SECOND = 25;

test("200 threads of one channel run at once, and each is answered once", async (t) => {
  const { slack, model, at, settled } = await startBot(t, {
    config: { budgets: { slack: { daily_usd: 1000 } } },
  });
  const allAsked = gate();
  model.respond(({ lastUserText }) => allAsked.then(() => `Answer ${lastUserText.split(" ").at(-1)}`));
  const posted = new Map<number, number>();
  slack.intercept = ({ method, at: now }, perform) => {
    if (method !== "chat.postMessage") return perform();
    const second = Math.floor(now / 1000);
    posted.set(second, (posted.get(second) ?? 0) + 1);
    return posted.get(second)! > POSTS_PER_SECOND ? limited() : perform();
  };
  const roots = await Promise.all(
    Array.from({ length: THREADS }, (_, index) =>
      slack.say("C1", `U${index % 20}`, `${MENTION} ask ${index}`),
    ),
  );
  await until(() => model.requests.length === THREADS);
  await slack.say("C1", "U0", "The channel is not blocked");
  assert.equal((await at("C1").entries("user")).length, THREADS + 1);
  allAsked.open();

  for (const [index, root] of roots.entries()) assert.deepEqual(await settled(root), [`Answer ${index}`]);
  assert.equal(model.requests.length, THREADS);
});
