// What particular hosts refuse or send, from the request to the stored answer.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import sharp from "sharp";
import {
  asksForSummary,
  CONCURRENTLY,
  FORMATS,
  HOSTS,
  httpError,
  inTurn,
  MODEL,
  providers,
  raw,
  startApp,
  text,
  toolCall,
  until,
  using,
} from "./support/index.ts";
import { imageBlock, png } from "./support/pictures.ts";

const host = (title: string) => HOSTS.find((it) => it.title === title)!;
const event = (data: object) => raw(`data: ${JSON.stringify(data)}\n\n`);

describe("a model's host", CONCURRENTLY, () => {
  test("that starts its message again has the call run once", async (t) => {
    const { chat, model, tools } = await startApp(t);
    const abandoned = { type: "tool_use", id: "toolu_abandoned", name: "lookup", input: {} };
    const retried = [
      event({ type: "content_block_start", index: 0, content_block: abandoned }),
      event({ type: "content_block_stop", index: 0 }),
      event({ type: "message_start", message: { id: "msg_again" } }),
      toolCall("lookup"),
    ];
    model.respond(inTurn(retried, "Done"));

    assert.deepEqual([await chat.answer("Go"), tools.calls.all.length], ["Done", 1]);
  });

  for (const [status, message] of [
    [400, "prompt token count of 131000 exceeds the limit of 128000"],
    [429, "Request too large for gpt-4.1 on tokens per min (TPM): Limit 30000, Requested 45012."],
  ] as const) {
    test(`that says "${message.slice(0, 18)}" gets a compacted request`, async (t) => {
      const { chat, model } = await startApp(t, using(FORMATS[2]));
      await chat.answer("old ".repeat(500));
      model.respond((request) => {
        if (asksForSummary(request)) return "The gist";
        return request.rawBody.includes("old old") ? httpError(status, { error: { message } }) : "Done";
      });

      assert.deepEqual([await chat.answer("Go"), model.requests.length], ["Done", 4]);
    });
  }

  test("that leaves thinking between tags has it kept out of the answer", async (t) => {
    const { chat, model } = await startApp(t, using(host("a minimal host")));
    model.respond(() => [text(["<th", "ink>plan</t", "hink>Answer"])]);

    assert.equal(await chat.answer("Go"), "Answer");
    assert.equal((await chat.entries("assistant"))[0].content[0].type, "thinking");
  });

  test("that declines a message answers the next", async (t) => {
    const { chat, model } = await startApp(t, { model: { declines: /poison/ } });

    assert.match((await chat.ask("poison")).message, /declined/);
    model.respond(() => "Hello");
    assert.equal(await chat.answer("Hi"), "Hello");
  });

  test("that declines is followed by its fallback", async (t) => {
    const { chat } = await startApp(t, {
      model: { declines: /poison/ },
      config: (mocks) => ({
        model: "sturdy",
        fallbacks: { sturdy: [MODEL, FORMATS[1].model] },
        providers: providers(mocks.model, FORMATS.slice(0, 2)),
      }),
    });

    assert.equal(await chat.answer("poison"), "poison");
  });

  test("that refuses reasoning summaries is asked for one once", async (t) => {
    const options = { ...using(FORMATS[1], { thinking: "high" }), model: { unverified: true } };
    const { api, chat, model } = await startApp(t, options);
    for (const words of ["One", "Two", "Three"]) assert.equal(await chat.answer(words), words);
    await chat.post("/compact", {});
    await until(async () => (await chat.entries("compaction")).length === 1);
    await api.conversation("other").answer("Four");

    assert.equal(model.refused.splice(0).length, 1);
  });

  test("that parses results is given one with a $ref", async (t) => {
    const { chat, model, tools } = await startApp(t, using(host("Gemini")));
    const schema = JSON.stringify({ items: { $ref: "#/$defs/Order" } });
    tools.on("lookup", () => schema);
    model.respond(inTurn([toolCall("lookup")], "Done", "Again"));

    assert.deepEqual([await chat.answer("Go"), await chat.answer("More")], ["Done", "Again"]);
    assert.ok(model.requests[1].results[0].text.endsWith(schema));
  });

  for (const [title, format] of [
    ["Gemini", "gif"],
    ["Ollama", "gif"],
    ["llama.cpp", "webp"],
  ] as const) {
    test(`${title} is sent every image but the ${format}`, async (t) => {
      const { chat, model } = await startApp(t, using(host(title)));
      const picture = await png("red");
      model.respond(() => "Seen");
      await chat.answer([picture, await sharp(picture).toFormat(format).toBuffer()].map(imageBlock));

      const { images, text } = model.requests[0].messages[0];
      assert.deepEqual([images.length, images[0].mediaType], [1, "image/png"]);
      assert.match(text, /does not take/);
    });
  }
});
