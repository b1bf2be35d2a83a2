// Submitting input, and reading the history back.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  assertRefused,
  CONCURRENTLY,
  type Entry,
  gate,
  inTurn,
  shown,
  stall,
  startApp,
  text,
  textOf,
  toolCall,
  until,
  waitFor,
  words,
} from "./support/index.ts";

const seqs = ({ entries }: { entries: Entry[] }) => entries.map(({ seq }) => seq);

describe("messages", CONCURRENTLY, () => {
  test("one request_id runs once, however it is repeated, and refuses other content", async (t) => {
    const { chat, model, worker } = await startApp(t);
    const fields = { request_id: "order/7 é" };
    const answers = await Promise.all(Array.from({ length: 8 }, () => chat.ask("Hello", fields)));
    await worker.restart();
    answers.push(await chat.ask("Hello", fields), await chat.wait({ id: fields.request_id }));

    for (const answer of answers) assert.deepEqual(answer, { ...answers[0], status: "done", text: "Hello" });
    assertRefused(await chat.request("POST", "/messages", { content: "Other", ...fields }), 409, "conflict");
    assert.equal(model.requests.length, 1);
    assert.deepEqual(await chat.transcript(), ["user: Hello", "assistant: Hello"]);
  });

  test("get 202 when accepted, and 200 when waited for", async (t) => {
    const { chat } = await startApp(t);
    const accepted = await chat.request("POST", "/messages", { content: "One" });
    const waited = await chat.request("POST", "/messages?wait=true", { content: "Two" });

    assert.deepEqual([accepted.status, accepted.body.status], [202, "running"]);
    assert.deepEqual([waited.status, waited.body.text], [200, "Two"]);
    assert.equal((await chat.get(`/submissions/${accepted.body.id}`)).text, "One");
    assertRefused(await chat.request("GET", "/submissions/unknown?wait=true"), 404, "not_found");
  });

  test("that arrive during a tool round steer, follow up or are rejected", async (t) => {
    const { chat, model, tools } = await startApp(t);
    const [lookedUp, deployed] = [gate(), gate()];
    model.respond(
      inTurn([toolCall("lookup"), toolCall("deploy")], ({ lastUserText }) => `Re ${lastUserText}`),
    );
    tools.on("lookup", () => lookedUp.then(() => "found"));
    tools.on("deploy", () => deployed.then(() => "deployed"));
    const first = await chat.submit("Go");
    await tools.calls.next();
    const followUp = await chat.submit("Later");
    const steer = await chat.submit("Instead", { when_busy: "steer" });
    assertRefused(
      await chat.request("POST", "/messages", { content: "No", when_busy: "reject" }),
      409,
      "busy",
    );
    deployed.open();
    await until(async () => (await chat.entries("tool_result")).length);
    lookedUp.open();

    const answers = await Promise.all([first, steer, followUp].map(chat.wait));
    assert.deepEqual(
      answers.map((answer) => answer.text),
      ["Re Instead", "Re Instead", "Re Later"],
    );
    assert.equal(model.requests.length, 3);
    assert.deepEqual(shown(model.requests[2]), [
      "user: Go",
      "assistant:",
      "tool: found | deployed",
      "user: Instead",
      "assistant: Re Instead",
      "user: Later",
    ]);
  });

  test("that steer too late for the run get a run of their own", async (t) => {
    const { chat, model } = await startApp(t);
    const steered = gate();
    model.respond(inTurn([waitFor(steered), text("One")], "Two"));
    const first = await chat.submit("Go");
    await model.nextRequest();
    const steer = await chat.submit("Instead", { when_busy: "steer" });
    steered.open();

    assert.deepEqual([(await chat.wait(first)).text, (await chat.wait(steer)).text], ["One", "Two"]);
  });

  test("can be appended without a run, and name their author to the model", async (t) => {
    const { chat, model } = await startApp(t);
    const appended = await chat.ask("For the record", { append_only: true, author: "ops" });
    assert.deepEqual([appended.status, appended.seq, (await chat.view()).status], ["done", 1, "idle"]);
    await chat.answer("Noted?");

    assert.equal(model.requests.length, 1);
    assert.match(shown(model.requests[0]).join("\n"), /\[ops\]\s+For the record.*Noted\?/s);
  });

  test("can be edited, regenerated and rewound, and the history keeps it all", async (t) => {
    const { chat, model, worker } = await startApp(t);
    model.respond(inTurn("A1", "A2", "A3", "A4", "A5"));
    const { seq: firstAnswer } = await chat.ask("Q1");
    await chat.answer("Q2");
    await chat.answer("Q2 edited", { rewind_to: firstAnswer });
    await worker.restart();
    await chat.answer(undefined, { rewind_to: (await chat.entries("user"))[2].seq });
    await chat.post("/rewind", { to: 0 });
    await chat.answer("Q3");

    const edited = ["user: Q1", "assistant: A1", "user: Q2 edited"];
    assert.deepEqual(model.requests.slice(2).map(shown), [edited, edited, ["user: Q3"]]);
    assert.equal(model.requests[4].tools.length, model.requests[0].tools.length);
    assert.deepEqual((await chat.entries("assistant")).map(textOf), ["A1", "A2", "A3", "A4", "A5"]);
  });

  test("are paged forward and backward", async (t) => {
    const { chat } = await startApp(t);
    for (const word of words(7)) await chat.submit(word, { append_only: true });
    const pages = async (direction: string, from: number | null) => {
      const read = [];
      while (from !== null) {
        const page = await chat.get(`/entries?limit=3&${direction}=${from}`);
        read.push(seqs(page));
        from = page.next;
      }
      return read;
    };

    assert.deepEqual(await pages("after", 0), [[1, 2, 3], [4, 5, 6], [7]]);
    assert.deepEqual(await pages("before", 100), [[5, 6, 7], [2, 3, 4], [1]]);
    assert.deepEqual(seqs(await chat.get("/entries?after=2&before=5")), [3, 4]);
    assert.deepEqual(await chat.get("/entries?after=18446744073709551615"), { entries: [], next: null });
    assert.deepEqual(await chat.get("/entries?before=0"), { entries: [], next: null });
  });

  test("larger than a row, in any script, come back whole", async (t) => {
    const { api, worker } = await startApp(t);
    const chat = api.conversation("团队/a b?#%");
    const large = '\u0000"界🙂'.repeat(230_000);
    for (let copies = 0; copies < 3; copies++) await chat.submit(large, { append_only: true });
    await worker.restart();

    assert.equal((await chat.view()).id, chat.id);
    assert.deepEqual(
      (await chat.entries()).map((entry) => textOf(entry) === large),
      [true, true, true],
    );
  });

  test("end at max_turns when the model calls tools without end", async (t) => {
    const { chat, model } = await startApp(t);
    model.respond(() => [toolCall("current_time")]);
    assert.deepEqual([(await chat.ask("Go")).reason, model.requests.length], ["turn_limit", 50]);

    await chat.configure({ max_turns: 2 });
    assert.deepEqual([(await chat.ask("Go")).reason, model.requests.length], ["turn_limit", 52]);
  });

  test("wait out a pause, which survives a restart and holds a run between steps", async (t) => {
    const { chat, model, tools, worker, noAlarm } = await startApp(t, { metered: true });
    model.respond(inTurn([toolCall("deploy")], ({ lastUserText }) => `Re ${lastUserText}`));
    tools.on("deploy", () => chat.post("/pause").then(() => "deployed"));
    await chat.submit("a");
    await until(async () => (await chat.entries("tool_result")).length);
    const queued = await chat.submit("b");
    await worker.restart();
    await noAlarm(chat);

    assert.deepEqual(
      [(await chat.view()).status, queued.status, model.requests.length],
      ["paused", "queued", 1],
    );
    await chat.post("/resume");
    await chat.wait(queued);
    assert.deepEqual((await chat.transcript()).slice(2), [
      "tool_result: deployed",
      "assistant: Re a",
      "user: b",
      "assistant: Re b",
    ]);
  });

  test("before a reset are hidden from the model, which gets the note", async (t) => {
    const { chat, model, worker } = await startApp(t, { config: { instructions: "Be brief." } });
    await chat.answer("Old topic");
    await chat.post("/reset", { note: "We chose tea" });
    await worker.restart();
    await chat.answer("New topic");

    const { rawBody, system } = model.requests[1];
    assert.deepEqual(
      [/Old topic/.test(rawBody), /We chose tea/.test(rawBody), system],
      [false, true, "Be brief."],
    );
    assert.deepEqual((await chat.transcript()).slice(1, 3), ["assistant: Old topic", "reset: We chose tea"]);
  });

  test("go with their conversation, whose watchers and waiters are told", async (t) => {
    const { chat, model } = await startApp(t);
    model.respond(() => [stall()]);
    const watchers = [await chat.socket(), await chat.stream()];
    const waiting = chat.request("POST", "/messages?wait=true", { content: "Hello" });
    await model.nextRequest();
    assert.equal((await chat.request("DELETE")).status, 204);

    for (const watcher of watchers) await watcher.nextOf("deleted").then(() => watcher.ended());
    assertRefused(await waiting, 404, "not_found");
    assertRefused(await chat.request("GET", "/entries"), 404, "not_found");
    assert.equal((await chat.request("DELETE")).status, 204);
  });
});
