// Slack's two routes, and the configuration that opens them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { assertRefused, callThenReport, Client, CONCURRENTLY, startApp, toolCall } from "../support/index.ts";
import { startBot, withSlack } from "./bot.ts";
import { signed } from "./wire.ts";
import { BOT_TOKEN, MENTION, SIGNING_SECRET } from "./workspace.ts";

const ROUTES = ["/slack/events", "/slack/interactions"];
const CHALLENGE = JSON.stringify({ type: "url_verification", challenge: "prove it" });

const post = (client: Client, path: string, body: string) =>
  client.request("POST", path, body, signed(SIGNING_SECRET, body));

describe("Slack's routes", CONCURRENTLY, () => {
  test("take only a fresh signature of the very body", async (t) => {
    const { api, worker, at } = await startBot(t);
    const event = { type: "message", channel: "C1", user: "U1", ts: "1.1", text: "Hello" };
    const body = JSON.stringify({ type: "event_callback", event });
    const good = signed(SIGNING_SECRET, body);
    const bad = [
      {},
      signed("another secret", body),
      signed(SIGNING_SECRET, `${body} `),
      signed(SIGNING_SECRET, body, Date.now() - 600_000),
      signed(SIGNING_SECRET, body, Date.now() + 600_000),
      { ...good, "x-slack-signature": "v0=" },
      { ...good, "x-slack-request-timestamp": "soon" },
    ];
    for (const path of ROUTES) {
      for (const headers of bad)
        assertRefused(await api.request("POST", path, body, headers), 401, "unauthorized");
    }
    assert.equal((await at("C1").request("GET")).status, 404);
    assert.deepEqual((await post(new Client(worker), ROUTES[0], CHALLENGE)).body, { challenge: "prove it" });
  });

  test("are closed without a `slack` key, or with an empty secret", async (t) => {
    const { api, redeploy } = await startApp(t);
    for (const path of ROUTES)
      assertRefused(await post(api, path, CHALLENGE), 401, "unauthorized", /no `slack`/);
    await redeploy(withSlack("http://127.0.0.1:1", { slack: { signing_secret: "" } }));
    assertRefused(
      await api.request("POST", ROUTES[0], CHALLENGE, signed("", CHALLENGE)),
      401,
      "unauthorized",
    );
  });

  test("name what is wrong with the configuration", async (t) => {
    const { chat, slack, redeploy } = await startBot(t);
    const mistakes = { approver: ["U1"], approvers: ["@alice"], reply_in: "email", api_url: "slack.com" };
    for (const [key, value] of Object.entries(mistakes)) {
      await redeploy(withSlack(slack.apiUrl, { slack: { [key]: value } }));
      assertRefused(await chat.request("PUT", "", {}), 500, "bad_config", new RegExp(`slack.${key}`));
    }
  });

  test("refuse what is malformed, and acknowledge what is unknown", async (t) => {
    const { api } = await startBot(t);
    for (const path of ROUTES) assertRefused(await post(api, path, "{"), 400, "invalid");
    const event = { type: "message", channel: "C1~x", user: "U1", ts: "1.1", text: "Hello" };
    assertRefused(
      await post(api, ROUTES[0], JSON.stringify({ type: "event_callback", event })),
      400,
      "invalid",
    );
    for (const body of [
      "[]",
      '{"type":"app_rate_limited"}',
      '{"type":"event_callback","event":{"type":7}}',
    ]) {
      assert.equal((await post(api, ROUTES[0], body)).status, 200);
    }
    assert.equal((await post(api, ROUTES[1], 'payload={"type":"view_closed"}')).status, 200);
    assert.deepEqual((await api.request("GET", "/v1/conversations")).body.conversations, []);
  });

  test("give one answer however often a post is delivered", async (t) => {
    const { slack, model, worker, settled } = await startBot(t);
    model.respond(() => "Once");
    const root = slack.write("C1", "UALICE", `${MENTION} hi`);
    const posts = [root, slack.write(root, "UBOB", `${MENTION} me too`), slack.write("D1", "UBOB", "Psst")];
    for (let round = 0; round < 2; round++) {
      for (const message of posts) await Promise.all([slack.announce(message), slack.announce(message)]);
      assert.deepEqual([await settled(root), await settled("D1")], [["Once", "Once"], ["Once"]]);
      await worker.restart();
    }
    assert.equal(model.requests.length, 3);
  });

  test("mask Slack's secrets in a tool's output", async (t) => {
    const { slack, model, tools, settled } = await startBot(t);
    tools.on("lookup", () => `${BOT_TOKEN} ${SIGNING_SECRET}`);
    model.respond(callThenReport(toolCall("lookup")));
    await slack.say("D1", "UALICE", "Look");
    assert.deepEqual(await settled("D1"), ["[secret] [secret]"]);
  });

  test("are the ones that the manifest names", async (t) => {
    const { api } = await startBot(t);
    const { settings } = JSON.parse(
      readFileSync(new URL("../../docs/slack-manifest.json", import.meta.url), "utf8"),
    );
    const pathOf = ({ request_url }: { request_url: string }) => new URL(request_url).pathname;
    assert.equal(
      (await post(api, pathOf(settings.event_subscriptions), CHALLENGE)).body.challenge,
      "prove it",
    );
    assert.equal((await post(api, pathOf(settings.interactivity), "payload={}")).status, 200);
  });
});
