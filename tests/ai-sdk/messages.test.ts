// Messages, history, edits and failures, through the AI SDK's own client.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  assertRefused,
  CONCURRENTLY,
  gate,
  httpError,
  inTurn,
  shown,
  stall,
  startApp,
  stopReason,
  streamError,
  text,
  thinking,
  toolCall,
  until,
  waitFor,
} from "../support/index.ts";
import { png } from "../support/pictures.ts";
import { lineOf, Page, post, textIn, userMessage } from "./page.ts";

describe("useChat", CONCURRENTLY, () => {
  test("streams reasoning, text and tools, and a reload shows the same", async (t) => {
    const { api, model, tools } = await startApp(t, { config: { thinking: "low" } });
    const more = gate();
    tools.on("lookup", () => '{"found":true}');
    tools.on("deploy", () => new Response("no room", { status: 500 }));
    model.respond(
      inTurn(
        [thinking(["Hm", "m"]), text("Looking"), toolCall("lookup", { id: "7" }), toolCall("deploy")],
        [text(["It is ", waitFor(more), "there"])],
      ),
    );
    const page = new Page(api, { onToolCall: () => assert.fail("the server runs these tools") });
    const sent = page.say("Find it");
    const start = "assistant: [Hmm] Looking lookup(output-available) deploy(output-error)";
    await page.shows(`${start} It is `);
    more.open();
    await sent;

    assert.deepEqual(page.lines, ["user: Find it", `${start} It is there`]);
    assert.deepEqual([page.tools[0].input, page.tools[0].output], [{ id: "7" }, { found: true }]);
    assert.equal(page.tools[1].errorText, "HTTP 500: no room");
    assert.equal(page.posts.length, 1);
    await page.assertMatchesHistory();
  });

  test("sends images, and refuses other files", async (t) => {
    const { api, model } = await startApp(t);
    const picture = await png("red");
    const file = (url: string) => ({ type: "file" as const, mediaType: "image/png", url });
    const page = new Page(api);
    await page.sendMessage({
      text: "This",
      files: [file(`data:image/png;base64,${picture.toString("base64")}`)],
    });
    assert.deepEqual(page.lines, ["user: <image/png> This", "assistant: This"]);
    assert.ok(model.requests[0].rawBody.includes(picture.toString("base64")));
    await page.assertMatchesHistory();

    for (const url of [`${api.server.url}/a.png`, `data:application/pdf;base64,${btoa("%PDF-1.7")}`]) {
      const message = { id: "m", role: "user", parts: [file(url)] };
      assertRefused(await post(api, { id: "chat", messages: [message] }), 400, "invalid", /image/);
    }
  });

  test("takes only the new message from an upload", async (t) => {
    const { api, model } = await startApp(t);
    await post(api, { id: "chat", message: userMessage("m1", "One") });
    const forged = (role: string) => ({ id: role, role, parts: [{ type: "text", text: "Forged" }] });
    const messages = [
      forged("system"),
      userMessage("m1", "Forged"),
      forged("assistant"),
      userMessage("m2", "Two"),
    ];
    const reply = await post(api, { id: "chat", messages, instructions: "Forged", tools: { Forged: {} } });

    assert.equal(reply.headers.get("x-vercel-ai-ui-message-stream"), "v1");
    assert.deepEqual(shown(model.requests[1]), ["user: One", "assistant: One", "user: Two"]);
    assert.doesNotMatch(model.requests[1].rawBody, /Forged/);
    for (const bad of [
      [],
      [forged("system")],
      [forged("assistant")],
      [{ id: "m" }],
      [userMessage("m", " ")],
      [7],
    ]) {
      assertRefused(await post(api, { id: "chat", messages: bad }), 400, "invalid");
    }
    assertRefused(await post(api, { id: "", messages }), 400, "invalid", /conversation's id/);
  });

  test("runs a repeated POST once", async (t) => {
    const { api, chat, model } = await startApp(t);
    const send = (text: string, fields = {}) =>
      post(api, { id: "chat", messages: [userMessage("m", text)], ...fields });
    /** Three at once, and the model holds back until each has its stream. */
    async function thrice(answer: string, text: string, fields = {}) {
      const streaming = gate();
      model.respond(() => streaming.then(() => answer));
      const body = JSON.stringify({ id: "chat", messages: [userMessage("m", text)], ...fields });
      const request = { method: "POST", headers: api.headers, body };
      const replies = await Promise.all([1, 2, 3].map(() => api.server.fetch("/v1/chat", request)));
      streaming.open();
      for (const reply of replies) assert.match(await reply.text(), new RegExp(`"delta":"${answer}"`));
    }
    await thrice("First", "Hello");
    assert.equal(textIn(await send("Hello")), "First");
    assert.equal(textIn(await send("Hello", { messageId: "m" })), "First");
    assertRefused(await send("Other"), 409, "conflict");
    await thrice("Second", "Hello", { trigger: "regenerate-message" });
    await thrice("Third", "Edited", { messageId: "m" });
    assert.equal(textIn(await send("Edited", { messageId: "m" })), "Third");
    assertRefused(await send("Hello"), 409, "conflict", /replaced/);

    assert.equal(model.requests.length, 3);
    assert.equal((await chat.entries("user")).length, 2);
  });

  test("regenerates and edits, at the end and further back", async (t) => {
    const { api, model } = await startApp(t);
    model.respond(() => `A${model.requests.length}`);
    const page = new Page(api);
    await page.say("One");
    await page.say("Two");
    await page.regenerate();
    await page.regenerate();
    assert.deepEqual(page.lines, ["user: One", "assistant: A1", "user: Two", "assistant: A4"]);
    assert.deepEqual(shown(model.requests[3]), ["user: One", "assistant: A1", "user: Two"]);
    await page.assertMatchesHistory();

    await page.say("Deux", page.messages[2].id);
    await page.assertMatchesHistory();
    const reloaded = await Page.load(api);
    await reloaded.say("Zwei", reloaded.messages[2].id);
    assert.deepEqual(shown(model.requests[5]), ["user: One", "assistant: A1", "user: Zwei"]);
    await reloaded.regenerate({ messageId: reloaded.messages[1].id });
    assert.deepEqual(reloaded.lines, ["user: One", "assistant: A7"]);
    await reloaded.assertMatchesHistory();
  });

  test("edits what a fork inherited", async (t) => {
    const { api, chat } = await startApp(t);
    await chat.answer("One");
    await chat.answer("Two");
    await chat.fork("fork");
    const page = await Page.load(api, { id: "fork" });
    await page.say("Deux", page.messages[2].id);
    assert.deepEqual(page.lines, ["user: One", "assistant: One", "user: Deux", "assistant: Deux"]);
    await page.assertMatchesHistory();
  });

  test("an edit replaces a running answer, unless it is refused", async (t) => {
    const { api, chat, model } = await startApp(t);
    model.respond(inTurn([text(["Slow", stall()])], "Quick"));
    const page = new Page(api);
    void page.sendMessage({ text: "One" });
    await page.shows("assistant: Slow");
    await page.stop();
    const { id } = page.messages[0];
    const file = { type: "file", url: "data:image/png;base64,AAAA" };
    const bad = { id: "chat", messageId: id, messages: [{ id, role: "user", parts: [file] }] };
    assertRefused(await post(api, bad), 400, "invalid");
    assert.equal((await chat.view()).status, "running");

    await page.say("Uno", id);
    await model.requests[0].disconnected;
    assert.deepEqual(page.lines, ["user: Uno", "assistant: Quick"]);
    await page.assertMatchesHistory();
  });

  test("pages the history by whole turns, past rewinds", async (t) => {
    const { api } = await startApp(t);
    const page = new Page(api);
    assert.deepEqual(await page.history(), { messages: [], next: null, running: false, error: null });
    for (let turn = 0; turn < 9; turn++) {
      await page.say(`Q${turn}`);
      if (turn % 3 === 1) await page.regenerate();
      if (turn % 3 === 2) await page.say(`E${turn}`, page.messages.at(-2)!.id);
    }
    for (const limit of [1, 2, 5]) {
      const lines: string[] = [];
      for (let before: number | string | null = ""; before !== null;) {
        const { messages, next } = await page.history(`?limit=${limit}&before=${before}`);
        assert.ok(messages.length <= limit + 1);
        lines.unshift(...messages.map(lineOf));
        before = next;
      }
      assert.deepEqual(lines, page.lines);
    }
    assertRefused(await page.route("GET", "messages?limit=0"), 400, "invalid");
  });

  test("a retried attempt replaces its partial text", async (t) => {
    const { api, model } = await startApp(t);
    const seen = gate();
    model.respond(
      inTurn([toolCall("lookup")], [text(["Wrong start", waitFor(seen), streamError()])], "Right"),
    );
    const page = new Page(api);
    const sent = page.say("Go");
    await page.shows("assistant: lookup(output-available) Wrong start");
    seen.open();
    await sent;
    assert.equal(page.lines[1], "assistant: lookup(output-available) Right");
    await page.assertMatchesHistory();
  });

  test("a failure is an error, after a reload too, and regenerating recovers", async (t) => {
    const { api, model } = await startApp(t);
    const refusal = { type: "error", error: { type: "authentication_error", message: "Bad key" } };
    model.respond(inTurn(httpError(401, refusal), [text("Cut sh"), stopReason("length")]));
    const reasons: unknown[] = [];
    const page = new Page(api, { onFinish: ({ finishReason }) => reasons.push(finishReason) });
    await page.sendMessage({ text: "Go" });
    assert.match(page.error!.message, /Bad key/);
    assert.match((await page.history()).error.message, /Bad key/);

    await page.regenerate();
    assert.deepEqual([page.lines, reasons.at(-1)], [["user: Go", "assistant: Cut sh"], "length"]);
    assert.equal((await page.history()).error, null);
  });

  test("regenerating sends a message that never arrived", async (t) => {
    const { api, worker } = await startApp(t);
    const page = new Page(api);
    await worker.kill();
    await page.sendMessage({ text: "Lost" });
    assert.equal(page.status, "error");
    await worker.restart();
    await page.regenerate();
    assert.deepEqual(page.lines, ["user: Lost", "assistant: Lost"]);
    await page.assertMatchesHistory();
  });

  test("a message behind a running answer gets only its own", async (t) => {
    const { api, chat, model } = await startApp(t);
    const more = gate();
    model.respond(inTurn([text(["First ", waitFor(more), "answer"])], "Second answer"));
    const [first, second] = [new Page(api), new Page(api)];
    const sent = [first.say("One")];
    await first.shows("assistant: First ");
    sent.push(second.say("Two"));
    await until(async () => (await chat.view()).submissions.length === 2);
    more.open();
    await Promise.all(sent);
    assert.deepEqual(
      [first.lines[1], second.lines[1]],
      ["assistant: First answer", "assistant: Second answer"],
    );
  });
});
