// Events over WebSockets and server-sent events.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  CONCURRENTLY,
  drop,
  gate,
  HOSTS,
  inTurn,
  pause,
  stall,
  startApp,
  text,
  until,
  using,
  waitFor,
  words,
} from "./support/index.ts";

describe("watching", CONCURRENTLY, () => {
  for (const transport of ["socket", "stream"] as const) {
    test(`by ${transport}: a turn is a snapshot, entries, deltas and then its settlement`, async (t) => {
      const { chat, model } = await startApp(t);
      model.respond(() => [text(["Line\n\ndata: ", "界🙂"])]);
      const watcher = await chat[transport]();
      const submission = await chat.ask("Hello");

      assert.deepEqual((await watcher.nextOf("settled")).submission, submission);
      const types = watcher.all.map(({ type }) => type).filter((type) => type !== "status");
      assert.match(types.join(" "), /^snapshot (entry )+(delta )+entry settled$/);
      assert.equal(watcher.text, "Line\n\ndata: 界🙂");
      assert.deepEqual(watcher.entries, await chat.entries());
    });

    test(`by ${transport}: quick deltas are joined, and none waits for the next`, async (t) => {
      const { chat, model } = await startApp(t);
      const said = words(300);
      model.respond(() => [text([...said.flatMap((word) => [word, pause(1)]), stall()])]);
      const watcher = await chat[transport]();
      await chat.submit("Go");

      await until(() => watcher.text === said.join(""));
      assert.ok(watcher.all.filter(({ type }) => type === "delta").length < said.length / 2);
    });

    test(`by ${transport}: whoever joins mid-answer sees each word once`, async (t) => {
      const { chat, model } = await startApp(t);
      const [said, joined] = [words(600), gate()];
      model.respond(() => [text([...said.flatMap((word) => [word, pause(1)]), waitFor(joined)])]);
      const watchers = [await chat[transport]()];
      await chat.submit("Go");
      for (let join = 0; join < 12; join++) {
        await until(() => watchers[0].text.includes(said[join * 50]));
        watchers.push(await chat[transport]());
        (await chat[transport]()).close();
      }
      joined.open();

      for (const watcher of watchers) {
        await watcher.nextOf("settled");
        assert.equal(watcher.text, said.join(""));
        assert.deepEqual(watcher.entries, await chat.entries());
      }
    });

    test(`by ${transport}: whoever reconnects after a kill gets only what is new`, async (t) => {
      const { chat, model, worker, stored } = await startApp(t);
      const rejoined = gate();
      model.respond(
        inTurn("One", [text(["Cut off", stall()])], [text(["Whole ", waitFor(rejoined), "answer"])]),
      );
      await chat.answer("First");
      const before = await chat[transport]();
      await chat.submit("Second");
      await stored(chat, "Cut off");
      await before.nextOf("delta");
      await worker.restart();
      await before.ended();
      const after = await chat[transport](`?after=${before.entries.at(-1).seq}`);
      rejoined.open();
      await after.nextOf("settled");

      // The snapshot may come before or after the aborted entry that replaces the old text.
      const replaced = after.all.some(({ entry }) => entry?.aborted) ? "Cut off" : "";
      assert.equal(after.text, `${replaced}Whole answer`);
      assert.deepEqual([...before.entries, ...after.entries], await chat.entries());
    });

    test(`by ${transport}: 500 KB in tiny deltas arrives whole`, async (t) => {
      const { chat, model } = await startApp(t, using(HOSTS.at(-1)!));
      const said = words(20_000).map((word) => word.padEnd(25, "."));
      model.respond(() => [text(said)]);
      const watcher = await chat[transport]();
      await chat.submit("Go");

      assert.ok((await watcher.nextOf("settled")).submission.text === said.join(""));
      assert.ok(watcher.text === said.join(""));
    });
  }

  test("a retried attempt's text is replaced by an aborted entry before the next begins", async (t) => {
    const { chat, model } = await startApp(t);
    const watcher = await chat.socket();
    model.respond(inTurn([text(["Half", waitFor(watcher.nextOf("delta")), drop()])], "Whole"));
    await chat.answer("Go");
    await watcher.nextOf("settled");

    const seen = watcher.all.flatMap(({ type, text, entry }) =>
      type === "delta" ? [text] : entry?.kind === "assistant" ? [entry.aborted ? "aborted" : "final"] : [],
    );
    assert.deepEqual(seen, ["Half", "aborted", "Whole", "final"]);
  });

  test("a snapshot shows a silent run and its queue, and points to older entries", async (t) => {
    const { chat, model } = await startApp(t);
    model.respond(() => [stall()]);
    for (const word of words(60)) await chat.submit(word, { append_only: true });
    await chat.submit("Running");
    await chat.submit("Queued");
    const { view, entries, next } = await (await chat.socket()).nextOf("snapshot");

    assert.deepEqual(
      [view.status, ...view.submissions.map(({ status }: any) => status)],
      ["running", "running", "queued"],
    );
    const older = await chat.get(`/entries?before=${next}`);
    assert.deepEqual([...older.entries, ...entries], (await chat.entries()).slice(0, view.last_seq));
  });

  test("closing the socket that asked changes nothing, and another can stop the run", async (t) => {
    const { chat, model } = await startApp(t);
    const [asker, other] = [await chat.socket(), await chat.socket()];
    model.respond(() => [text([waitFor(asker.ended()), "Still going", stall()])]);
    asker.send({ type: "submit", content: "Go" });
    await asker.nextOf("accepted");
    asker.close();
    assert.equal((await other.nextOf("delta")).text, "Still going");
    other.send({ type: "abort" });

    assert.equal((await other.nextOf("settled")).submission.reason, "aborted");
    await model.requests[0].disconnected;
    assert.deepEqual(await chat.transcript(), ["user: Go", "assistant (aborted): Still going"]);
  });

  test("a client that gives up on ?wait=true changes nothing", async (t) => {
    const { api, chat, model, worker } = await startApp(t);
    const [hangUp, gone] = [new AbortController(), gate()];
    model.respond(() => [text([waitFor(gone), "Done"])]);
    const body = JSON.stringify({ content: "Go", request_id: "r" });
    const init = { method: "POST", headers: api.headers, body, signal: hangUp.signal };
    const waiting = worker.fetch(`${chat.path}/messages?wait=true`, init);
    await model.nextRequest();
    hangUp.abort();
    await assert.rejects(waiting);
    await chat.view();
    gone.open();

    assert.equal((await chat.wait({ id: "r" })).text, "Done");
    assert.equal(model.requests.length, 1);
  });

  test("a socket that resends a request gets its settlement again", async (t) => {
    const { chat, model } = await startApp(t);
    for (let connections = 0; connections < 2; connections++) {
      const socket = await chat.socket();
      socket.send({ type: "submit", content: "Hello", request_id: "r" });
      assert.equal((await socket.nextOf("accepted")).submission.id, "r");
      assert.equal((await socket.nextOf("settled")).submission.text, "Hello");
      socket.close();
    }
    assert.equal(model.requests.length, 1);
  });

  test("a bad frame gets an error, and the socket still works", async (t) => {
    const { chat } = await startApp(t);
    const socket = await chat.socket();
    const frames = ["{", "", "[]", Buffer.from([0xff]), '{"type":"dance"}', '{"type":"submit"}'];
    for (const frame of frames) {
      socket.socket.send(frame);
      assert.equal((await socket.nextOf("error")).error.code, "invalid");
    }
    socket.send({ type: "submit", content: "x".repeat(17_000_000) });
    assert.equal((await socket.nextOf("error")).error.code, "too_large");
    socket.send({ type: "submit", content: "Hi", request_id: "r", when_bussy: "steer" });
    const { request_id, error } = await socket.nextOf("error");
    assert.deepEqual([request_id, /when_bussy/.test(error.message)], ["r", true]);

    socket.send({ type: "submit", content: "Hello" });
    await socket.nextOf("settled");
    assert.deepEqual(await chat.transcript(), ["user: Hello", "assistant: Hello"]);
  });
});
