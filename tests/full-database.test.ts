// A conversation whose database is full says so, and can still be read, exported and deleted.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import {
  type App,
  assertRefused,
  callThenReport,
  CONCURRENTLY,
  gate,
  never,
  startApp,
  text,
  toolCall,
  waitFor,
  words,
} from "./support/index.ts";

const start = (t: TestContext) => startApp(t, { controlled: true });

/** Leaves no room, even for the shortest message. */
async function fill({ worker, chat }: App): Promise<void> {
  await worker.control(chat.id, "fill");
  const append = () => chat.request("POST", "/messages", { content: "x", append_only: true });
  while ((await append()).status === 202);
}

describe("a full database", CONCURRENTLY, () => {
  test("refuses input clearly, and can be read, exported and deleted", async (t) => {
    const app = await start(t);
    const { api, chat } = app;
    await chat.answer("Hello");
    await chat.put("/files/notes.txt", '"Kept"');
    await fill(app);
    const before = await chat.entries();

    const refused = await chat.request("POST", "/messages", { content: "x".repeat(10_000) });
    assertRefused(refused, 507, "storage_full", /storage is full/);
    assert.deepEqual(await chat.entries(), before);
    assert.deepEqual((await (await chat.socket("?after=0")).nextOf("snapshot")).entries, before);
    assert.equal(await chat.get("/files/notes.txt"), "Kept");
    assert.match(await chat.export(), /Hello[^]*Kept.*\n{"type":"end"/);
    assert.equal(await api.conversation("neighbour").answer("Hi"), "Hi");
    await chat.delete();
    assertRefused(await chat.request("GET"), 404, "not_found");
    assert.equal(await chat.answer("Anew"), "Anew");
  });

  test("can be deleted though it has a fork, which keeps its history", async (t) => {
    const { chat, worker } = await start(t);
    await chat.answer("Hello");
    const fork = await chat.fork("fork");
    for (const word of words(8))
      await chat.submit("x", { append_only: true, request_id: word.padEnd(250, "r") });
    await worker.control(chat.id, "fill");
    // A fork leaves the smallest record there is.
    for (let id = 0; (await chat.request("POST", "/fork", { id: `fork-${id}` })).status < 300; id++);
    await chat.delete();

    assertRefused(await chat.request("GET"), 410, "gone");
    assert.deepEqual(await fork.transcript(), ["user: Hello", "assistant: Hello"]);
  });

  test("ends a run whose answer it cannot store, and pays for that once", async (t) => {
    const { chat, model, worker } = await start(t);
    const filled = gate();
    model.respond(() => [waitFor(filled), text("x".repeat(50_000))]);
    const submission = await chat.submit("Go");
    await model.nextRequest();
    await worker.control(chat.id, "fill");
    filled.open();
    const { status, reason } = await chat.wait(submission);

    assert.deepEqual([status, reason, model.requests.length], ["unanswered", "storage_full", 1]);
    assert.ok((await chat.view()).usage.output_tokens > 10_000);
    await chat.delete();
  });

  test("says so in the view while it holds up a task", async (t) => {
    const { chat, model, tools, worker } = await start(t);
    model.respond(callThenReport(toolCall("lookup")));
    const filled = gate();
    tools.on("lookup", () => filled.then(() => "x".repeat(50_000)));
    const submission = await chat.submit("Go");
    await tools.calls.next();
    await worker.control(chat.id, "fill");
    tools.on("lookup", never);
    filled.open();
    await tools.calls.next();

    assert.equal((await chat.view()).last_error.code, "storage_full");
    tools.on("lookup", () => "Found");
    await worker.restart();
    assert.equal((await chat.wait(submission)).text, "Found");
    assert.equal((await chat.view()).last_error, null);
  });
});
