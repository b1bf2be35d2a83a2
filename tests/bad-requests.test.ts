// Bad input gets a clear error and changes nothing.

import assert from "node:assert/strict";
import { once } from "node:events";
import { request as send } from "node:http";
import { json } from "node:stream/consumers";
import { describe, test } from "node:test";
import { assertRefused, CONCURRENTLY, MODEL, startApp, words } from "./support/index.ts";
import { imageBlock, png } from "./support/pictures.ts";

const ID = "0".repeat(28);
const MIB = 1024 * 1024;

type Mistake = [method: string, path: string, body: unknown, status: number, message: RegExp];

const message = (body: unknown, status: number, words: RegExp): Mistake => [
  "POST",
  "/messages",
  body,
  status,
  words,
];
const settings = (body: unknown, words: RegExp): Mistake => ["PUT", "", body, 400, words];

/** Refused whether or not the conversation exists. */
const MISTAKES: Mistake[] = [
  message('{"content": "Hi"', 400, /not valid JSON/),
  message('{"content": "Hi"} more', 400, /not valid JSON/),
  message('{"content": "\\ud800"}', 400, /not valid JSON/),
  message("[".repeat(40_000), 400, /./),
  message([null, "Hi", null, null, null, null, null], 400, /not a list/),
  message("", 400, /content is empty/),
  message({ content: " \n" }, 400, /content is empty/),
  message({ content: 7 }, 400, /content.*a string or a list of blocks/),
  message({ content: "Hi", requestId: "r" }, 400, /unknown field `requestId`/),
  message({ content: "Hi", when_busy: "wait" }, 400, /when_busy.*follow_up/),
  message({ content: "Hi", request_id: "" }, 400, /request_id/),
  message({ content: "Hi", request_id: "r".repeat(300) }, 413, /request_id/),
  message({ content: "Hi", rewind_to: 99 }, 400, /no entry 99/),
  message({ content: [{ type: "video" }] }, 400, /video/),
  message(
    { content: [{ type: "tool_call", id: "1", name: "deploy", arguments: {} }] },
    400,
    /only text and image/,
  ),
  message({ content: [{ type: "image", data: "not base64!" }] }, 400, /base64/),
  message({ content: [imageBlock(Buffer.from("Just some words"))] }, 400, /PNG/),
  message({ content: [imageBlock(await png("red", 8001, 1))] }, 413, /pixels/),
  message({ content: "x".repeat(2 * MIB + 1) }, 413, /limit/),
  ["POST", "/messages?wait=maybe", { content: "Hi" }, 400, /wait/],
  settings({ model: "nowhere:small" }, /nowhere/),
  settings({ model: "small" }, /small/),
  settings({ title: "Kept?", modle: MODEL }, /unknown field `modle`/),
  settings({ modle: null }, /unknown field `modle`/),
  settings({ thinking: "hard" }, /thinking.*medium/),
  settings({ extensions: ["tiem"] }, /tiem/),
  settings({ tools: ["deploi"] }, /deploi/),
  settings({ max_turns: 0 }, /max_turns/),
  settings({ max_cost_usd: -1 }, /max_cost_usd/),
  settings({ model: "anthropic:claude-unlisted-9", max_cost_usd: 1 }, /price/),
  settings(`{"title": ${"[".repeat(40_000)}`, /./),
  settings([], /map/),
  ["PUT", "/schedules/daily", { prompt: "Hi", cron: "every day" }, 400, /cron/],
  ["PUT", "/schedules/daily", { prompt: "Hi", cron: "0 9 * * *", time_zone: "Mars" }, 400, /Mars/],
  ["PUT", "/schedules/daily", { prompt: "Hi", at: "2001-01-01T00:00" }, 400, /past/],
  ["DELETE", "/schedules/unknown", undefined, 404, /./],
  ["POST", "/fork", {}, 400, /id/],
  ["POST", "/fork", { id: ".." }, 400, /id/],
  ["POST", `/approvals/${ID}`, { approved: "yes" }, 400, /approved/],
  ["POST", `/approvals/${ID}`, { approved: true }, 404, /./],
  ["GET", "/entries?after=-1", undefined, 400, /after/],
  ["GET", "/events?after=soon", undefined, 400, /after/],
  ["GET", "/children/7", undefined, 404, /./],
  ["GET", "/children/7/entries", undefined, 404, /./],
  ["GET", "/nothing", undefined, 404, /route/],
  ["GET", "/messages", undefined, 405, /POST/],
];

describe("bad input", CONCURRENTLY, () => {
  test("is refused clearly, and neither creates nor changes a conversation", async (t) => {
    const { api, chat, model } = await startApp(t);
    const absent = api.conversation("absent");
    await chat.answer("Hello");
    const before = await chat.view();
    for (const [method, path, body, status, words] of MISTAKES) {
      await t.test(`${method} ${path} ${JSON.stringify(body)?.slice(0, 60) ?? ""}`, async () => {
        for (const conversation of [chat, absent]) {
          const answer = await conversation.request(method, path, body);
          assert.equal(answer.status, status, JSON.stringify(answer.body));
          assert.match(answer.body.error.message, words);
        }
        assert.deepEqual(await chat.view(), before);
        assertRefused(await absent.request("GET"), 404, "not_found");
      });
    }
    assert.equal(model.requests.length, 1);
  });

  test("an action on a conversation that does not exist is a 404", async (t) => {
    const { api, chat } = await startApp(t);
    for (const action of ["abort", "pause", "resume", "reset", "compact"]) {
      assertRefused(await chat.request("POST", `/${action}`), 404, "not_found");
    }
    assertRefused(await chat.request("POST", "/fork", { id: "branch" }), 404, "not_found");
    for (const id of ["chat", "branch"])
      assertRefused(await api.conversation(id).request("GET"), 404, "not_found");
  });

  test("a wrong method is told the right ones", async (t) => {
    const { api, chat } = await startApp(t);
    assert.equal((await chat.request("POST")).headers.get("allow"), "GET, PUT, DELETE");
    assert.equal((await api.request("GET", "/slack/events")).headers.get("allow"), "POST");
  });

  test("an id must be one short line of UTF-8", async (t) => {
    const { api } = await startApp(t);
    for (const id of ["x".repeat(257), "a%0Ab", "%FF"]) {
      assertRefused(await api.request("PUT", `/v1/conversations/${id}`, {}), 400, "invalid");
    }
  });

  for (const framing of ["declared", "chunked"]) {
    test(`an oversized body that is ${framing} is refused before its end`, async (t) => {
      const { api, chat, worker } = await startApp(t);
      const length = framing === "declared" ? { "content-length": 1024 * MIB } : {};
      const headers = { ...api.headers, ...length };
      const request = send(`${worker.url}${chat.path}/messages`, { method: "POST", headers, agent: false });
      request.write(Buffer.alloc(framing === "declared" ? 1 : 16 * MIB + 1, " "));
      const [response] = await once(request, "response");
      const body = await json(response);
      request.on("error", () => {}).destroy();

      assertRefused({ status: response.statusCode, body }, 413, "too_large", /16777216 bytes/);
      assertRefused(await chat.request("GET"), 404, "not_found");
    });
  }

  test("a full queue refuses more, and keeps what it has", async (t) => {
    const { chat } = await startApp(t);
    const socket = await chat.socket();
    await chat.post("/pause");
    for (const content of words(256)) socket.send({ type: "submit", content });
    await chat.viewWhen(({ submissions }) => submissions.length === 256);

    assertRefused(await chat.request("POST", "/messages", { content: "More" }), 429, "queue_full");
    assert.equal((await chat.view()).submissions.length, 256);
  });
});
