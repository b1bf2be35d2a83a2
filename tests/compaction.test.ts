// A summary replaces the older part of what the model sees. The history keeps everything.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  type AppOptions,
  asksForSummary,
  callThenReport,
  CONCURRENTLY,
  type Conversation,
  httpError,
  MODEL,
  never,
  quotaExhausted,
  type Reply,
  type Responder,
  startApp,
  text,
  textOf,
  thinking,
  toolCall,
  until,
} from "./support/index.ts";

const WINDOW = 8000;
const SUMMARY = "They talked at length.";
const small: AppOptions = {
  model: { contextWindow: WINDOW },
  config: { models: { [MODEL]: { context_window: WINDOW, max_output_tokens: 500 } } },
};
/** About 400 tokens. */
const filler = (label: unknown) => `part ${label}: ${"lorem ipsum ".repeat(130)}`;
const summarising =
  (summary: Responder, rest: Responder = () => "Noted"): Responder =>
  (request) =>
    asksForSummary(request) ? summary(request) : rest(request);

async function fill(chat: Conversation, parts: number) {
  for (let part = 0; part < parts; part++) await chat.answer(filler(part));
}

const compacted = (chat: Conversation) => until(async () => (await chat.entries("compaction"))[0]);

describe("compaction", CONCURRENTLY, () => {
  test("starts before the window is full, blocks no turn, and survives a kill", async (t) => {
    const { chat, model, worker } = await startApp(t, small);
    model.respond(summarising(never));
    const isCompacting = async () => (await chat.tasks()).some(({ kind }) => kind === "everturn.compaction");
    await fill(chat, 1);
    for (let part = 1; !(await isCompacting()); part++) await chat.answer(filler(part));
    await model.nextRequest(asksForSummary);
    assert.equal(await chat.answer("Meanwhile"), "Noted");
    model.respond(summarising(() => SUMMARY));
    await worker.restart();
    await model.nextRequest(asksForSummary);
    await compacted(chat);
    await chat.answer("And now?");

    const { rawBody } = model.requests.at(-1)!;
    assert.deepEqual(
      [SUMMARY, "Meanwhile", "part 0:"].map((said) => rawBody.includes(said)),
      [true, true, false],
    );
    assert.equal(textOf((await chat.entries("user"))[0]), filler(0));
  });

  test("keeps one long tool loop inside the window", async (t) => {
    const { chat, model, tools } = await startApp(t, small);
    tools.on("lookup", () => filler(tools.calls.all.length).repeat(2));
    const step = () => (tools.calls.all.length < 30 ? [thinking("Hm"), toolCall("lookup")] : "Finished");
    model.respond(summarising(() => SUMMARY, step));

    assert.equal(await chat.answer("Go"), "Finished");
    assert.ok((await chat.entries("compaction")).length >= 2);
    assert.equal(tools.calls.all.length, 30);
  });

  test("can be asked for, with a focus, and is paid for", async (t) => {
    const { chat, model } = await startApp(t);
    model.respond(
      summarising(
        () => SUMMARY,
        () => [thinking("Private thought"), text("Noted")],
      ),
    );
    await fill(chat, 4);
    const before = await chat.view();
    await chat.post("/compact", { focus: "the first part" });

    assert.equal(textOf(await compacted(chat)), SUMMARY);
    const { system, rawBody } = await model.nextRequest(asksForSummary);
    assert.deepEqual([/the first part/.test(system), /Private thought/.test(rawBody)], [true, false]);
    assert.ok((await chat.view()).usage.cost_usd > before.usage.cost_usd);
    await (await chat.fork("child")).answer("And now?");
    assert.match(model.requests.at(-1)!.messages[0].text, new RegExp(SUMMARY));
  });

  for (const [outcome, reply] of [
    ["is empty", []],
    ["fails", quotaExhausted()],
  ] as [string, Reply][]) {
    test(`whose summary ${outcome} keeps the context, and says so`, async (t) => {
      const { chat, model } = await startApp(t);
      model.respond(summarising(() => reply));
      await fill(chat, 4);
      await chat.post("/compact");

      assert.equal((await until(async () => (await chat.entries("error"))[0])).task, "everturn.compaction");
      await chat.answer("And now?");
      assert.match(model.requests.at(-1)!.rawBody, /part 0:/);
    });
  }

  test("cannot fit one huge message, says so, and the next message works", async (t) => {
    const { chat, model } = await startApp(t, small);
    model.respond(summarising(() => SUMMARY));
    await fill(chat, 2);

    assert.equal((await chat.ask(filler("huge").repeat(30))).reason, "context_overflow");
    assert.equal(await chat.answer("Something short"), "Noted");
    const refused = model.refused.splice(0);
    assert.ok(refused.length <= 2 && refused.every(({ overflow }) => overflow));
  });

  test("is not set off by an unrelated 400", async (t) => {
    const { chat, model } = await startApp(t);
    await fill(chat, 4);
    model.respond(() => httpError(400));

    assert.deepEqual([(await chat.ask("Go")).reason, model.requests.length], ["model_error", 5]);
  });

  test("hides nothing from the history tool, which finds Chinese words in a fork's ancestor", async (t) => {
    const { chat, model, worker } = await startApp(t);
    model.respond(summarising(() => SUMMARY));
    await chat.answer("我们下周去北京开会");
    await fill(chat, 4);
    await chat.post("/compact");
    await compacted(chat);
    const child = await chat.fork("child");
    await worker.restart();
    model.respond(callThenReport(...["北京", "上海"].map((query) => toolCall("search_history", { query }))));

    assert.match(await child.answer("Where?"), /^\[1 .* user\] 我们下周去北京开会\s+\| Nothing matches/);
    assert.doesNotMatch(model.requests.at(-2)!.rawBody, /北京/);
  });
});
