// Guests, and people of other organisations in shared channels.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { callThenReport, CONCURRENTLY, toolCall, until } from "../support/index.ts";
import { startBot } from "./bot.ts";
import { MENTION } from "./workspace.ts";

const PEOPLE = {
  UGUEST: { is_restricted: true },
  USINGLE: { is_restricted: true, is_ultra_restricted: true },
  UPARTNER: { team_id: "T2" },
  USTRANGER: { is_stranger: true },
  UCOLLEAGUE: { team_id: "T3", enterprise_user: { teams: ["T3", "T1"] } },
};

describe("a Slack bot", CONCURRENTLY, () => {
  for (const [allow, served] of [
    [undefined, ["UCOLLEAGUE"]],
    [["guests"], ["UGUEST", "USINGLE", "UCOLLEAGUE"]],
    [["external"], ["UPARTNER", "USTRANGER", "UCOLLEAGUE"]],
    [["guests", "external"], Object.keys(PEOPLE)],
  ] as const) {
    test(`that allows ${allow ?? "nobody else"} answers those, and tells the rest once`, async (t) => {
      const { slack, settled } = await startBot(t, { slack: { allow } });
      const answered: string[] = [];
      for (const [user, fields] of Object.entries(PEOPLE)) {
        slack.people.set(user, fields);
        const root = await slack.say("C1", user, `${MENTION} hello`);
        if ((await settled(root)).length > 0) answered.push(user);
      }

      assert.deepEqual(answered, served);
      assert.deepEqual(
        slack.whispers.map(({ user }) => user),
        Object.keys(PEOPLE).filter((user) => !answered.includes(user)),
      );
    });
  }

  test("keeps nothing of a guest's direct message", async (t) => {
    const { slack, model, at, settled } = await startBot(t);
    slack.people.set("UGUEST", PEOPLE.UGUEST);
    await slack.say("D1", "UGUEST", "Hello");

    assert.deepEqual([await settled("D1"), await at("D1").entries(), model.requests], [[], [], []]);
    assert.match(slack.whispers[0].text, /guests/);
  });

  test("serves nobody whom Slack will not describe", async (t) => {
    const { slack, settled } = await startBot(t);
    slack.intercept = ({ method }, perform) =>
      method === "users.info" ? { ok: false, error: "missing_scope" } : perform();

    assert.deepEqual(await settled(await slack.say("C1", "UALICE", MENTION)), []);
    assert.match(slack.whispers[0].text, /could not find out/);
  });

  test("does not count the click of an approver from outside", async (t) => {
    const { slack, model, tools, settled } = await startBot(t, {
      slack: { approvers: ["UPARTNER", "UBOSS"] },
    });
    slack.people.set("UPARTNER", PEOPLE.UPARTNER);
    model.respond(callThenReport(toolCall("refund", { id: "7" })));
    const root = await slack.say("C1", "UALICE", `${MENTION} refund it`);
    const card = await slack.saying(root, /Approval/);
    await slack.click(card, "Approve", "UPARTNER");
    await until(() => slack.whispers[0]);
    await slack.click(card, "Deny", "UBOSS");

    assert.match((await settled(root))[0], /Denied by <@UBOSS>/);
    assert.deepEqual(tools.calls.all, []);
  });
});
