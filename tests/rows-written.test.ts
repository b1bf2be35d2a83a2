// Users pay for each row written. Index rows and calls that set or delete the alarm count too.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import {
  assertRefused,
  callThenReport,
  CONCURRENTLY,
  type Conversation,
  inTurn,
  paced,
  signIn,
  startApp,
  toolCall,
  until,
  words,
} from "./support/index.ts";

describe("rows written", CONCURRENTLY, () => {
  async function start(t: TestContext) {
    const app = await startApp(t, { metered: true });
    const assertRows = async (most: number, ...conversations: Conversation[]) => {
      let rows = 0;
      for (const conversation of conversations) rows += await app.noAlarm(conversation);
      t.diagnostic(`${rows} rows`);
      assert.ok(rows > 0 && rows <= most, `${rows} rows were written, and ${most} may be`);
    };
    return { ...app, assertRows };
  }

  async function startUsed(t: TestContext) {
    const app = await start(t);
    await app.chat.answer("Hello");
    await app.noAlarm(app.chat);
    return app;
  }

  test("by a ten-second stream", async (t) => {
    const { chat, model, assertRows } = await startUsed(t);
    model.respond(() => [paced(words(501), 20)]);
    await chat.answer("Go");
    await assertRows(20, chat);
  });

  test("by a conversation's first question and answer", async (t) => {
    const { chat, assertRows } = await start(t);
    await chat.answer("Hello");
    await assertRows(16, chat);
  });

  test("by a question and answer", async (t) => {
    const { chat, assertRows } = await startUsed(t);
    await chat.answer("Again", { request_id: "r" });
    await assertRows(8, chat);
  });

  test("by a question and answer after a restart, with watchers", async (t) => {
    const { chat, worker, assertRows } = await startUsed(t);
    await worker.restart();
    await Promise.all([chat.socket(), chat.stream()]);
    await chat.answer("Again");
    await assertRows(8, chat);
  });

  test("by an end user's question and answer, in their eighth conversation", async (t) => {
    const { api, chat, worker, noAlarm } = await start(t);
    const user = await signIn(api, "u");
    const turn = async (n: number) => {
      const own = user.conversation(`u~${n}`);
      await own.answer("Hello");
      let rows = await noAlarm(own);
      for (const name of ["user/u", "budget/user:u"]) {
        const { rowsWritten, setAlarm, deleteAlarm } = await worker.meter(name, "SHARED");
        rows += rowsWritten + setAlarm + deleteAlarm;
      }
      return rows;
    };
    for (let n = 0; n < 8; n++) await turn(n);
    const rows = await turn(7);
    await chat.answer("Hello");
    await noAlarm(chat);
    await chat.answer("Again");
    const owners = await noAlarm(chat);
    t.diagnostic(`${rows} rows, and ${owners} for the owner`);
    assert.ok(rows > 0 && rows <= owners + 3, `${rows} rows were written`);
  });

  test("by three tool calls at once", async (t) => {
    const { chat, model, assertRows } = await startUsed(t);
    model.respond(callThenReport(toolCall("lookup"), toolCall("deploy"), toolCall("lookup")));
    assert.equal(await chat.answer("Go"), "lookup ok | deploy ok | lookup ok");
    await assertRows(22, chat);
  });

  test("by three tool calls, one after another", async (t) => {
    const { chat, model, assertRows } = await startUsed(t);
    model.respond(inTurn([toolCall("lookup")], [toolCall("deploy")], [toolCall("lookup")], "Done"));
    assert.equal(await chat.answer("Go"), "Done");
    await assertRows(26, chat);
  });

  test("by a fork, in both objects", async (t) => {
    const { chat, assertRows } = await startUsed(t);
    await assertRows(20, chat, await chat.fork("branch"));
  });

  test("by restarts, reads and repeated requests: none", async (t) => {
    const { chat, worker, noAlarm } = await start(t);
    await chat.answer("Hello", { request_id: "r" });
    await noAlarm(chat);
    for (let restarts = 0; restarts < 3; restarts++) {
      await worker.restart();
      await Promise.all([chat.view(), chat.entries(), chat.tasks(), chat.socket(), chat.stream()]);
      await chat.answer("Hello", { request_id: "r" });
      assert.equal(await noAlarm(chat), 0);
    }
  });

  test("by looking for a conversation that does not exist: none", async (t) => {
    const { chat, noAlarm } = await start(t);
    for (const path of ["", "/entries", "/tasks"])
      assertRefused(await chat.request("GET", path), 404, "not_found");
    assert.equal(await noAlarm(chat), 0);
  });

  test("while an approval waits: none, and the only alarm is its deadline", async (t) => {
    const { chat, model, worker } = await start(t);
    model.respond(callThenReport(toolCall("refund")));
    await chat.ask("Go");
    const [{ expires_at }] = (await chat.view()).approvals;
    await until(async () => (await worker.meter(chat.id)).alarm === expires_at);
    await worker.restart();
    await chat.view();
    const { rowsWritten, setAlarm, deleteAlarm, alarm } = await worker.meter(chat.id);
    assert.deepEqual([rowsWritten, setAlarm, deleteAlarm, alarm], [0, 0, 0, expires_at]);
  });
});

test("waking reads no more after 1,200 hidden entries than after 300", async (t) => {
  const { api, worker, noAlarm } = await startApp(t, { metered: true });
  const rowsRead = [];
  for (const length of [300, 1200]) {
    const chat = api.conversation(`of ${length}`);
    const socket = await chat.socket();
    for (const content of words(length)) socket.send({ type: "submit", content, append_only: true });
    await socket.next(({ entry }) => entry?.seq === length);
    await chat.post("/reset");
    await noAlarm(chat);
    await worker.restart();
    await chat.answer("Hello");
    rowsRead.push((await worker.meter(chat.id)).rowsRead);
  }
  assert.ok(rowsRead[1] <= rowsRead[0] + 5, `${rowsRead} rows were read`);
});
