import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import { callThenReport, CONCURRENTLY, toolCall, until } from "../support/index.ts";
import { type BotOptions, startBot } from "./bot.ts";
import { buttonOf, MENTION } from "./workspace.ts";

async function askForRefund(t: TestContext, options: BotOptions = {}, id = "order <!channel> 7") {
  const bot = await startBot(t, { ...options, slack: { approvers: ["UBOSS"], ...options.slack } });
  bot.model.respond(callThenReport(toolCall("refund", { id })));
  const root = await bot.slack.say("C1", "UALICE", `${MENTION} refund it`);
  const card = await bot.slack.saying(
    (options.slack?.approvals_channel as string) ?? root,
    /Approval for `refund`/,
  );
  return { ...bot, root, card };
}

describe("an approval in Slack", CONCURRENTLY, () => {
  test("counts only an approver's button, and only the first", async (t) => {
    const { slack, tools, root, card, at, settled } = await askForRefund(t);
    const deny = buttonOf(card, "Deny");
    await slack.click(card, "Approve", "UALICE");
    await until(() => slack.whispers.length === 1);
    assert.equal((await at(root).view()).approvals.length, 1);
    await Promise.all([slack.click(card, "Approve", "UBOSS"), slack.click(card, "Approve", "UBOSS")]);
    await slack.click(card, "Deny", "UBOSS", deny);

    const [closed, ...rest] = await settled(root);
    assert.match(closed, /order .* 7[^]*Approved by <@UBOSS>/);
    assert.deepEqual(
      [rest, buttonOf(card, "Approve"), tools.calls.all.length],
      [["refund ok"], undefined, 1],
    );
    assert.deepEqual(
      slack.whispers.map(({ user, text }) => `${user}: ${text}`),
      [
        "UALICE: Only an approver can decide this.",
        "UBOSS: That changed nothing: it has already been approved.",
      ],
    );
  });

  test("can be denied, in a channel of its own", async (t) => {
    const { slack, tools, root, card, settled } = await askForRefund(t, {
      slack: { approvals_channel: "CBOSS" },
    });
    await slack.click(card, "Deny", "UBOSS");

    const [waiting, answer] = await settled(root);
    assert.equal(waiting, "Waiting for an approver to allow `refund`.");
    assert.match(answer, /denied/i);
    assert.match(slack.said("CBOSS").join(), /^Approval for `refund` in <#C1>[^,]*Denied by <@UBOSS>.$/);
    assert.equal(tools.calls.all.length, 0);
  });

  test("costs nothing while it waits, and outlasts a restart", async (t) => {
    const { slack, worker, root, card, at, settled } = await askForRefund(t, { metered: true });
    const thread = at(root);
    await until(async () => (await thread.tasks()).every(({ status }) => status === "waiting"));
    const soonest = Math.min(...(await thread.tasks()).map((task) => task.until ?? Infinity));
    await until(async () => (await worker.meter(thread.id)).alarm === soonest);
    const own = (await thread.tasks()).filter(({ kind }) => kind.startsWith("chat."));
    assert.ok(own.every((task) => (task.until ?? Infinity) > Date.now() + 24 * 3600_000));
    await worker.restart();
    await slack.click(card, "Approve", "UBOSS");

    assert.equal((await settled(root))[1], "refund ok");
  });

  test("has no buttons without approvers, and follows a decision made through the API", async (t) => {
    const { root, card, at, settled } = await askForRefund(t, { slack: { approvers: [] } });
    assert.equal(buttonOf(card, "Approve"), undefined);
    const [{ id }] = (await at(root).view()).approvals;
    await at(root).post(`/approvals/${id}`, { approved: true });

    assert.match((await settled(root)).join("|"), /Approved outside this chat.\|refund ok$/);
  });

  test("has no buttons if its arguments cannot all be shown", async (t) => {
    const { card } = await askForRefund(t, {}, "x".repeat(20_000));
    assert.equal(buttonOf(card, "Approve"), undefined);
    assert.match(card.text, /too long to show/);
  });

  test("loses its buttons when the run is stopped", async (t) => {
    const { slack, root, settled } = await askForRefund(t);
    await slack.say(root, "UALICE", "Stop");
    assert.match((await settled(root)).join("|"), /No longer waiting.\|Stopped.$/);
  });

  test("loses its buttons when it lapses", async (t) => {
    const { root, settled } = await askForRefund(t, { config: { approval_timeout_seconds: 5 } });
    assert.match((await settled(root)).join("|"), /No longer waiting.\|[^|]+$/);
  });
});
