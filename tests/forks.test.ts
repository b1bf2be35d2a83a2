// A fork is a conversation of its own that points into its parent's history.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  assertRefused,
  callThenReport,
  CONCURRENTLY,
  inTurn,
  type ModelRequest,
  shown,
  stall,
  startApp,
  text,
  textOf,
  thinking,
  toolCall,
  until,
} from "./support/index.ts";

const questions = (request: ModelRequest) => shown(request).filter((line) => line.startsWith("user"));

describe("a fork", CONCURRENTLY, () => {
  test("of a fork inherits up to its point, and reads as one history", async (t) => {
    const { chat, model, worker } = await startApp(t);
    const { seq } = await chat.ask("a");
    await chat.answer("b");
    const child = await chat.fork("child", { at: seq });
    await worker.restart();
    await child.answer("c");
    const grandchild = await child.fork("grandchild");
    await child.answer("d");
    await worker.restart();
    await grandchild.answer("e");

    assert.deepEqual(questions(model.requests.at(-1)!), ["user: a", "user: c", "user: e"]);
    const entries = await grandchild.entries();
    assert.deepEqual(
      entries.map((entry) => entry.seq),
      entries.map((_, index) => index + 1),
    );
    assert.deepEqual((await grandchild.entries("user")).map(textOf), ["a", "c", "e"]);
    assert.deepEqual((await grandchild.get("/entries?before=99&limit=5")).entries, entries.slice(-5));
    assert.deepEqual((await (await grandchild.socket()).nextOf("snapshot")).entries, entries);
    assert.deepEqual((await child.view()).parent, { id: "chat", at: seq });
    assert.deepEqual((await chat.entries("user")).map(textOf), ["a", "b"]);
  });

  test("shares its parent's cached prefix, signed thinking included", async (t) => {
    const { chat, model } = await startApp(t, { config: { thinking: "low" } });
    model.respond(() => [thinking("Hm"), text("Yes")]);
    await chat.answer("a");
    await (await chat.fork("child")).answer("b");

    const [parent, child] = model.requests;
    assert.deepEqual(
      [child.usage.cacheRead, child.messages[1].thinking.length],
      [parent.usage.cacheWrite, 1],
    );
  });

  test("starts with the settings and documents of its point", async (t) => {
    const { chat, model } = await startApp(t);
    model.respond(({ results, lastUserText }) =>
      results.length > 0
        ? "Saved"
        : [toolCall("write_todos", { items: [{ text: lastUserText, status: "pending" }] })],
    );
    await chat.configure({ instructions: "Early" });
    const { seq } = await chat.ask("early item");
    await chat.submit("In between", { append_only: true });
    await chat.configure({ instructions: "Late" });
    await chat.answer("late item");

    for (const [at, instructions, item] of [
      [seq, "Early", "early item"],
      [undefined, "Late", "late item"],
    ]) {
      const view = await (await chat.fork(instructions, { at })).view();
      assert.deepEqual(
        [view.instructions, view.documents.todos.items[0].text, view.usage.cost_usd],
        [instructions, item, 0],
      );
    }
  });

  test("can be narrowed, and then cannot run what it lost", async (t) => {
    const { chat, model, tools, worker } = await startApp(t, { config: { thinking: "low" } });
    model.respond(callThenReport(thinking("Hm"), toolCall("deploy")));
    await chat.answer("Deploy");
    const narrow = await chat.fork("narrow", { tools: ["lookup"] });
    await worker.restart();

    for (const fork of [narrow, await narrow.fork("narrower")]) {
      assert.match(await fork.answer("Deploy"), /no tool named "deploy"/);
      assert.deepEqual(
        model.requests.at(-1)!.tools.map(({ name }) => name),
        ["lookup"],
      );
    }
    assert.equal(tools.calls.all.length, 1);
  });

  test("runs beside a parent that is in the middle of a tool call", async (t) => {
    const { chat, model, tools } = await startApp(t);
    model.respond(inTurn([toolCall("deploy")], "From the fork", "From the parent"));
    tools.on("deploy", async () => (await chat.fork("aside")).answer("Meanwhile"));

    assert.equal(await chat.answer("Go"), "From the parent");
    assert.match(model.requests[1].results[0].text, /no result/);
    assert.equal(model.requests[2].results[0].text, "From the fork");
  });

  test("resumes its first run after a kill", async (t) => {
    const { chat, model, worker } = await startApp(t);
    model.respond(inTurn("One", [stall()], "Two"));
    await chat.answer("a");
    const child = await chat.fork("child");
    const submission = await child.submit("b");
    await until(() => model.requests[1]);
    await worker.restart();

    assert.deepEqual(questions(await until(() => model.requests[2])), ["user: a", "user: b"]);
    assert.equal((await child.wait(submission)).text, "Two");
  });

  test("may be asked for twice, but takes no id in use and no point that is missing", async (t) => {
    const { api, chat } = await startApp(t);
    await chat.answer("a");
    await api.conversation("taken").answer("Mine");
    assert.deepEqual(await chat.post("/fork", { id: "child" }), await chat.post("/fork", { id: "child" }));

    assertRefused(await chat.request("POST", "/fork", { id: "taken" }), 409, "conflict");
    assertRefused(await chat.request("POST", "/fork", { id: "chat" }), 400, "invalid", /of its own/);
    assertRefused(await chat.request("POST", "/fork", { id: "new", at: 99 }), 400, "invalid", /99/);
    assertRefused(await chat.request("POST", "/fork", { id: "new", model: "no:such" }), 400, "unknown_model");
    assertRefused(await api.conversation("new").request("GET"), 404, "not_found");
    assert.deepEqual(await api.conversation("taken").transcript(), ["user: Mine", "assistant: Mine"]);
    assert.equal(await api.conversation("new").answer("Free"), "Free");
  });

  test("outlives its deleted ancestors, whose data goes with the last fork", async (t) => {
    const { chat, model, worker, filesHold, rowsHold } = await startApp(t);
    await chat.answer("said by the root");
    const child = await chat.fork("child");
    await child.answer("said by the child");
    const grandchild = await child.fork("grandchild");
    await Promise.all([chat.delete(), child.delete()]);
    await worker.restart();

    assertRefused(await chat.request("GET"), 410, "gone");
    assertRefused(await child.request("POST", "/messages", { content: "Hi" }), 410, "gone");
    await grandchild.answer("said by the last");
    assert.equal(questions(model.requests.at(-1)!).length, 3);
    assert.equal((await grandchild.entries("user")).length, 3);
    assert.ok(filesHold("said by the root"));

    await grandchild.delete();
    await worker.restart();
    await until(() => !filesHold("said by the"));
    await until(async () => (await chat.request("GET")).status === 404);
    assert.equal(await rowsHold("said by the"), false);
    await chat.answer("Afresh");
    assert.deepEqual(questions(model.requests.at(-1)!), ["user: Afresh"]);
  });

  test("keeps alive only what it inherited", async (t) => {
    const { chat, rowsHold } = await startApp(t);
    await chat.answer("said before the fork");
    await chat.fork("child");
    await chat.configure({ instructions: "said after, in the settings" });
    await chat.answer("said after the fork");
    await chat.delete();

    assert.deepEqual([await rowsHold("said before"), await rowsHold("said after")], [true, false]);
  });

  test("that is deleted leaves its parent whole, and free to go", async (t) => {
    const { chat, filesHold } = await startApp(t);
    await chat.answer("said by the root");
    const child = await chat.fork("child");
    await child.answer("said by the child");
    await child.delete();
    assert.deepEqual([filesHold("said by the child"), (await chat.entries("user")).length], [false, 1]);

    await chat.delete();
    assertRefused(await chat.request("GET"), 404, "not_found");
    assert.equal(filesHold("said by the root"), false);
  });
});
