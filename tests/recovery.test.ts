// Work resumes by itself after kill -9. After each restart these tests watch only the mocks, so that no
// request of theirs can be what woke the object.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  assertRefused,
  callThenReport,
  CONCURRENTLY,
  type Conversation,
  gate,
  inTurn,
  never,
  pause,
  rateLimited,
  shown,
  stall,
  startApp,
  text,
  textOf,
  toolCall,
  until,
  waitFor,
} from "./support/index.ts";

describe("after kill -9", CONCURRENTLY, () => {
  test("twelve steps finish with a restart after each", async (t) => {
    const { chat, model, tools, worker } = await startApp(t);
    const interrupted = new Set<number>();
    model.respond(({ messages }) => {
      const steps = messages.filter(({ role }) => role === "tool").length;
      if (steps > 0 && !interrupted.has(steps)) return interrupted.add(steps) && never();
      return steps < 12 ? [toolCall("deploy", { id: `step ${steps}` })] : "All done";
    });
    const submission = await chat.submit("Go");
    for (let steps = 1; steps <= 12; steps++) {
      await until(() => interrupted.has(steps));
      await worker.restart();
    }
    await until(() => model.requests.length === 25);

    assert.equal((await chat.wait(submission)).text, "All done");
    assert.deepEqual(
      tools.calls.all.map(({ args }) => args.id),
      Array.from({ length: 12 }, (_, step) => `step ${step}`),
    );
  });

  test("input that was only acknowledged is answered", async (t) => {
    const { chat, model, worker } = await startApp(t);
    model.respond(never);
    const submission = await chat.submit("Hello");
    await worker.kill();
    const resent = gate();
    model.respond(() => (resent.open(), "Hi"));
    await worker.restart();
    await resent;

    assert.equal((await chat.wait(submission)).text, "Hi");
    assert.deepEqual(await chat.transcript(), ["user: Hello", "assistant: Hi"]);
  });

  test("a request with no token yet is sent again, byte for byte", async (t) => {
    const { chat, model, worker } = await startApp(t);
    model.respond(inTurn([stall()], "Hi"));
    const submission = await chat.submit("Hello");
    const first = await model.nextRequest();
    await worker.restart();

    assert.equal((await model.nextRequest()).rawBody, first.rawBody);
    assert.equal((await chat.wait(submission)).text, "Hi");
    assert.deepEqual(await chat.transcript(), ["user: Hello", "assistant: Hi"]);
  });

  test("text cut off mid-stream is kept as an aborted entry, and hidden from the model", async (t) => {
    const { chat, model, worker, stored } = await startApp(t);
    model.respond(inTurn("One", [text(["Half an ", "answer", stall()])], "Two"));
    await chat.answer("First");
    const submission = await chat.submit("Second");
    await stored(chat, "Half an answer");
    await worker.restart();
    const resent = await until(() => model.requests[2]);

    assert.deepEqual(shown(resent), ["user: First", "assistant: One", "user: Second"]);
    assert.equal((await chat.wait(submission)).text, "Two");
    assert.deepEqual(await chat.transcript(), [
      "user: First",
      "assistant: One",
      "user: Second",
      "assistant (aborted): Half an answer",
      "assistant: Two",
    ]);
    const entries = await chat.entries("assistant");
    const cost = entries.reduce((sum, { usage }) => sum + usage.cost_usd, 0);
    assert.ok(entries[1].usage.cost_usd > 0);
    assert.equal((await chat.view()).usage.cost_usd.toFixed(9), cost.toFixed(9));
  });

  test("a replay-safe tool runs again under the same idempotency key", async (t) => {
    const { chat, model, tools, worker } = await startApp(t);
    model.respond(callThenReport(toolCall("lookup", { id: "7" })));
    tools.on("lookup", () => (tools.calls.all.length === 1 ? never() : "found"));
    const submission = await chat.submit("Go");
    const first = await tools.calls.next();
    await worker.restart();
    const second = await tools.calls.next();
    await model.nextRequest(({ results }) => results.length > 0);

    assert.ok(first.headers["idempotency-key"]);
    assert.equal(second.headers["idempotency-key"], first.headers["idempotency-key"]);
    assert.deepEqual(second.args, { id: "7" });
    assert.equal((await chat.wait(submission)).text, "found");
    assert.deepEqual(await chat.transcript(), [
      "user: Go",
      "assistant:",
      "tool_result: found",
      "assistant: found",
    ]);
  });

  test("an unsafe tool runs once, and a finished sibling keeps its result", async (t) => {
    const { chat, model, tools, worker } = await startApp(t);
    model.respond(callThenReport(toolCall("deploy"), toolCall("lookup")));
    tools.on("deploy", never);
    const submission = await chat.submit("Go");
    await tools.calls.next(({ name }) => name === "deploy");
    await until(async () => (await chat.entries("tool_result")).length === 1);
    await worker.restart();
    const { results } = await model.nextRequest((request) => request.results.length > 0);

    assert.match(results[0].text, /interrupted.*outcome is unknown/);
    assert.deepEqual([results[0].isError, results[1].text], [true, "lookup ok"]);
    assert.equal((await chat.wait(submission)).status, "done");
    assert.deepEqual([tools.calls.all.length, model.requests.length], [2, 2]);
  });

  test("queued input is answered in order", async (t) => {
    const { chat, model, worker } = await startApp(t);
    model.respond(inTurn([stall()], ({ lastUserText }) => `Re ${lastUserText}`));
    await chat.submit("a");
    await model.nextRequest();
    assert.equal((await chat.submit("b")).status, "queued");
    const last = await chat.submit("c");
    await worker.restart();
    await model.nextRequest(({ lastUserText }) => lastUserText === "c");

    await chat.wait(last);
    assert.deepEqual(
      await chat.transcript(),
      ["a", "b", "c"].flatMap((said) => [`user: ${said}`, `assistant: Re ${said}`]),
    );
  });

  test("Stop closes the provider's stream, and still holds", async (t) => {
    const { chat, model, worker, noAlarm } = await startApp(t, { metered: true });
    model.respond(inTurn([text(["So far", stall()])], "Fresh"));
    const watcher = await chat.socket();
    const [running, queued] = [await chat.submit("Go"), await chat.submit("And then")];
    await watcher.nextOf("delta");
    await chat.post("/abort");
    await model.requests[0].disconnected;
    await worker.restart();
    await noAlarm(chat);

    assert.equal((await chat.viewWhen(({ status }) => status === "idle")).submissions.length, 0);
    for (const submission of [running, queued]) assert.equal((await chat.wait(submission)).reason, "aborted");
    assert.equal(await chat.answer("Next"), "Fresh");
    assert.deepEqual(model.requests.map(shown), [
      ["user: Go"],
      ["user: Go", "assistant: So far", "user: Next"],
    ]);
  });

  test("a Retry-After sleep is woken by its alarm alone", async (t) => {
    const { chat, model, worker } = await startApp(t);
    model.respond(inTurn(rateLimited(5), "Hi"));
    const submission = await chat.submit("Hello");
    const first = await model.nextRequest();
    await until(async () => (await chat.tasks())[0]?.until ?? model.requests[1]);
    await worker.restart();
    const second = await model.nextRequest();

    assert.ok(second.arrivedAt >= first.arrivedAt + 5000, "it did not wait as asked");
    assert.equal((await chat.wait(submission)).text, "Hi");
  });

  test("a deleted conversation stays deleted, and its run does not resume", async (t) => {
    const { chat, model, worker, filesHold, rowsHold, noAlarm } = await startApp(t, { metered: true });
    model.respond(() => [stall()]);
    await chat.submit("Forget this");
    const request = await model.nextRequest();
    await chat.delete();
    await request.disconnected;
    await worker.restart();
    await noAlarm(chat);

    assertRefused(await chat.request("GET"), 404, "not_found");
    assert.equal(model.requests.length, 1);
    assert.deepEqual([filesHold("Forget this"), await rowsHold("Forget this")], [false, false]);
  });

  for (const [moment, handlerIsOpen] of [
    ["before its alarm fired", false],
    ["while its alarm's handler was open", true],
  ] as const) {
    test(`a conversation deleted ${moment} and made again resumes`, async (t) => {
      const { chat, model, worker, noAlarm } = await startApp(t, { metered: true });
      model.respond(inTurn([stall()], [stall()], "New answer"));
      await chat.submit("Old", { request_id: "same" });
      await model.nextRequest();
      if (handlerIsOpen) await noAlarm(chat);
      await chat.delete();
      const submission = await chat.submit("New", { request_id: "same" });
      await model.nextRequest();
      await worker.restart();

      assert.deepEqual(shown(await model.nextRequest()), ["user: New"]);
      await chat.wait(submission);
      assert.deepEqual(await chat.transcript(), ["user: New", "assistant: New answer"]);
    });
  }

  test("a run that began while an earlier run's handler was open resumes", async (t) => {
    const { chat, model, worker, noAlarm } = await startApp(t, { metered: true });
    const handlerOpen = gate();
    model.respond(inTurn([waitFor(handlerOpen), text("One")], [stall()], "Two"));
    const first = await chat.submit("First");
    await noAlarm(chat);
    handlerOpen.open();
    await chat.wait(first);
    const second = await chat.submit("Second");
    await until(() => model.requests[1]);
    await worker.restart();
    await until(() => model.requests[2]);

    assert.equal((await chat.wait(second)).text, "Two");
  });

  test("at arbitrary moments, busy clients that resend get each answer once", async (t) => {
    const { api, model, tools, worker } = await startApp(t);
    model.respond(({ lastUserText: id, results }) =>
      results.length > 0
        ? [text(["Re ", pause(20), id])]
        : [toolCall("deploy", { id }), toolCall("lookup", { id })],
    );
    const chats = Array.from({ length: 6 }, (_, index) => api.conversation(`c${index}`));
    let isKilling = true;
    const talk = async (chat: Conversation) => {
      const said: string[] = [];
      while (isKilling) {
        const content = `${chat.id} message ${said.length}`;
        said.push(content);
        const ask = () => chat.request("POST", "/messages?wait=true", { content, request_id: content });
        assert.equal((await until(() => ask().catch(() => undefined))).body.text, `Re ${content}`);
      }
      const answers = (await chat.entries("assistant")).filter(({ aborted }) => !aborted).map(textOf);
      assert.deepEqual((await chat.entries("user")).map(textOf), said);
      assert.deepEqual(
        answers,
        said.flatMap((content) => ["", `Re ${content}`]),
      );
    };
    const kill = async () => {
      for (let kills = 0; kills < 8; kills++) {
        const target = model.requests.length + 13;
        await until(() => model.requests.length >= target);
        await worker.restart();
      }
      isKilling = false;
    };
    await Promise.all([kill(), ...chats.map(talk)]);

    const deployed = tools.callsTo("deploy").flatMap(({ args }) => args?.id ?? []);
    assert.deepEqual(deployed, [...new Set(deployed)]);
  });

  test("twenty conversations all finish", async (t) => {
    const { api, model, worker } = await startApp(t);
    model.respond(() => [text(["Cut", stall()])]);
    const chats = Array.from({ length: 20 }, (_, index) => api.conversation(`c${index}`));
    await Promise.all(chats.map((chat) => chat.submit(chat.id, { request_id: "r" })));
    await until(() => model.requests.length === 20);
    model.respond(({ lastUserText }) => `Re ${lastUserText}`);
    await worker.restart();
    await until(() => model.requests.length === 40);

    for (const chat of chats) assert.equal((await chat.wait({ id: "r" })).text, `Re ${chat.id}`);
  });
});
