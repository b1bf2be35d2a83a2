// Against `emulate`, an independent emulator of Slack. It has no buttons, `app_mention` or retries.

import assert from "node:assert/strict";
import { test } from "node:test";
import { createEmulator } from "emulate";
import { atEnd, gate, inTurn, shown, startApp, text, until, waitFor } from "../support/index.ts";
import { quiet, withSlack } from "./bot.ts";
import { BOT_TOKEN, SIGNING_SECRET } from "./workspace.ts";

test("a channel, a thread and a direct chat work against the emulator", async (t) => {
  // It signs and sends events but has no option that says where, so we take its dispatcher from its plugin.
  const { slackPlugin } = await import(new URL("dist-6ZQHD4DN.js", import.meta.resolve("emulate")).href);
  const registration = t.mock.method(slackPlugin, "register");
  const slack = {
    signing_secret: SIGNING_SECRET,
    users: [{ name: "alice" }, { name: "everturn" }],
    channels: [{ name: "launch" }],
    tokens: [
      { token: BOT_TOKEN, user: "everturn" },
      { token: "alice-token", user: "alice" },
    ],
  };
  const emulator = await createEmulator({ service: "slack", port: 0, seed: { slack } });
  atEnd(t, () => emulator.close());
  const apiUrl = `http://127.0.0.1:${new URL(emulator.url).port}/api`;
  const { api, model, worker } = await startApp(t, withSlack(apiUrl));
  const webhooks: any = registration.mock.calls[0].arguments[2];
  webhooks.register({ url: `${worker.url}/slack/events`, events: ["*"], active: true, owner: "slack" });

  async function call(method: string, body = {}, token = "alice-token"): Promise<any> {
    const headers = { authorization: `Bearer ${token}`, "content-type": "application/json" };
    const response = await fetch(`${apiUrl}/${method}`, {
      method: "POST",
      headers,
      body: JSON.stringify(body),
    });
    const answer: any = await response.json();
    assert.ok(answer.ok, `${method}: ${answer.error}`);
    return answer;
  }
  const bot = (await call("auth.test", {}, BOT_TOKEN)).user_id;
  const channel = (await call("conversations.list")).channels.find(({ name }: any) => name === "launch").id;
  const say = async (words: string, place = {}) =>
    (await call("chat.postMessage", { channel, text: words, ...place })).ts;
  const said = async (method: string, place: object): Promise<string[]> =>
    (await call(method, place)).messages.flatMap((it: any) => (it.user === bot ? [it.text] : []));

  const previewed = gate();
  model.respond(inTurn([text(["Tues", waitFor(previewed), "day"])], "You are welcome", "Just us"));
  const ts = await say("We ship on Tuesday");
  await say("An aside", { thread_ts: ts });
  await say(`<@${bot}> when do we ship?`, { thread_ts: ts });
  await until(async () => (await said("conversations.replies", { channel, ts })).includes("Tues"));
  previewed.open();
  await say("Thanks", { thread_ts: ts });
  await quiet(api.conversation(`slack:${channel}`), api.conversation(`slack:${channel}:${ts}`));

  assert.deepEqual(await said("conversations.replies", { channel, ts }), ["Tuesday", "You are welcome"]);
  assert.match(
    shown(model.requests[0]).join(),
    /\[alice \(U\w+\)\]\s+We ship[^]*An aside[^]*@assistant when/,
  );

  const direct = (await call("conversations.open", { users: bot })).channel.id;
  await say("Hello", { channel: direct });
  await quiet(api.conversation(`slack:${direct}`));
  assert.deepEqual(await said("conversations.history", { channel: direct }), ["Just us"]);
  assert.equal(model.requests.length, 3);
  assert.deepEqual(new Set(webhooks.getDeliveries().map((it: any) => it.status_code)), new Set([200]));
});
