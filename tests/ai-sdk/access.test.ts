// End users' tokens on the chat routes.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  type Answer,
  assertRefused,
  Client,
  CONCURRENTLY,
  gate,
  inTurn,
  MODEL,
  signIn,
  startApp,
  text,
  toolCall,
  until,
  usage,
  waitFor,
} from "../support/index.ts";
import { CLIENT_TOOLS, Page, post, userMessage } from "./page.ts";

const send = (client: Client, id: string, message = "m") =>
  post(client, { id, messages: [userMessage(message, "Hi")] });

function everyRoute(client: Client, id: string): Promise<Answer[]> {
  const page = new Page(client, { id });
  return Promise.all([
    send(client, id),
    page.route("POST", "stop"),
    page.route("GET", "stream"),
    page.route("GET", "messages"),
  ]);
}

describe("an end user's chat", CONCURRENTLY, () => {
  test("is their own whatever its id, and hides the system prompt", async (t) => {
    const { api } = await startApp(t, { config: { instructions: "The password is swordfish." } });
    const [one, two] = [await signIn(api, "u1"), await signIn(api, "u2")];
    const page = new Page(one, { id: "a/b" });
    await page.say("Mine");
    await page.assertMatchesHistory();
    assert.equal((await api.conversation("u1~a/b").entries("user"))[0].author, "u1");
    assert.deepEqual((await Page.load(one, { id: "u1~a/b" })).lines, page.lines);
    for (const id of ["a/b", "u1~a/b"]) assert.deepEqual((await Page.load(two, { id })).lines, []);
    assert.doesNotMatch(JSON.stringify([await send(one, "new"), await page.history()]), /swordfish/);
  });

  test("needs a token that is live, reaches it and has the right", async (t) => {
    const { api, worker } = await startApp(t);
    const expired = await signIn(api, "u1", { ttl_seconds: 1 });
    await until(async () => (await expired.request("GET", "/v1/me")).status === 401);
    const refusals = [
      [new Client(worker), 401, "unauthorized"],
      [expired, 401, "token_expired"],
      [await signIn(api, "u1", { conversation: "other" }), 403, "forbidden"],
      [await signIn(api, "u1", { rights: ["signal"] }), 403, "forbidden"],
    ] as const;
    for (const [client, status, code] of refusals) {
      for (const answer of await everyRoute(client, "chat")) assertRefused(answer, status, code);
    }
    const asReader = await everyRoute(await signIn(api, "u1", { rights: ["read"] }), "chat");
    assert.deepEqual(
      asReader.map(({ status }) => status),
      [403, 403, 204, 200],
    );
    await new Page(await signIn(api, "u1", { conversation: "chat" })).say("Hello");
  });

  test("approves only with that right, and answers client tools without it", async (t) => {
    const { api, model, tools } = await startApp(t, { config: CLIENT_TOOLS });
    model.respond(inTurn([toolCall("refund")], [toolCall("locate")], [toolCall("refund")], "Done"));
    const page = new Page(await signIn(api, "u1"));
    await page.say("Refund");
    await page.decide(page.tools[0], true);
    assert.match((await until(() => page.error)).message, /lacks the right.*approve/);
    await page.say("Locate, then");
    await page.addToolOutput({ tool: "locate", toolCallId: page.tools[0].toolCallId, output: "Oslo" });
    await page.settlesOn("assistant: locate(output-available) refund(approval-requested)");
    assert.equal(tools.calls.all.length, 0);

    const approver = await Page.load(await signIn(api, "u1", { rights: ["write", "approve"] }));
    await approver.decide(approver.tools[1], true);
    await approver.settlesOn("assistant: locate(output-available) refund(output-available) Done");
  });

  test("has a rate limit", async (t) => {
    const { api } = await startApp(t, { config: { user_writes_per_minute: 1 } });
    const user = await signIn(api, "u1");
    let attempt = 0;
    const refused = await until(() =>
      send(user, "chat", `m${attempt++}`).then((answer) => (answer.status === 200 ? null : answer)),
    );
    assertRefused(refused, 429, "rate_limited");
  });

  test("has a budget, which regenerating draws on too", async (t) => {
    const { api, model } = await startApp(t, {
      config: { models: { [MODEL]: { price: { input: 0, output: 1000 } } } },
    });
    model.respond(() => [text("A dollar's worth"), usage({ output: 1000 })]);
    const page = new Page(await signIn(api, "u1", { daily_budget_usd: 0.5 }));
    await page.say("Go");
    await page.regenerate();
    assert.match(page.error!.message, /budget/);
    assert.equal(model.requests.length, 1);
  });

  test("stops streaming when the token expires, and a new token resumes it", async (t) => {
    const { api, model } = await startApp(t);
    const [expired, resumed] = [gate(), gate()];
    model.respond(() => [text(["Early ", waitFor(expired), "late", waitFor(resumed)])]);
    await api.conversation("u1~chat").submit("Go");
    // A busy machine may need a longer life to get the stream started.
    let ttl_seconds = 1;
    const [user, page] = await until(async () => {
      const user = await signIn(api, "u1", { ttl_seconds: (ttl_seconds *= 2) });
      const page = new Page(user);
      void page.resumeStream();
      await until(() => page.lines[0] === "assistant: Early " || page.error);
      return page.error ? null : ([user, page] as const);
    });
    await until(async () => (await user.request("GET", "/v1/me")).status === 401);
    expired.open();
    assert.match((await until(() => page.error)).message, /expired/);
    assert.deepEqual(page.lines, ["assistant: Early "]);

    const renewed = await Page.load(await signIn(api, "u1"));
    void renewed.resumeStream();
    await renewed.shows("assistant: Early late");
    resumed.open();
    await renewed.settlesOn("assistant: Early late");
  });
});
