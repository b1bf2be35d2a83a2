// An author's own tasks: the task graph, signals, and a change of state type between two builds.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import {
  assertRefused,
  builtWorker,
  callThenReport,
  CONCURRENTLY,
  startApp,
  toolCall,
  until,
} from "./support/index.ts";

const [V1, V2] = [builtWorker("everturn-test-shop-v1"), builtWorker("everturn-test-shop-v2")];

async function startOrder(t: TestContext) {
  const app = await startApp(t, { build: V1 });
  const { chat, model } = app;
  model.respond(callThenReport(toolCall("order", { item: "tea" }, "call_tea")));
  const submission = await chat.submit("Order tea");
  const waitingFor = (name: string) =>
    until(async () => (await chat.tasks()).find(({ signal }) => signal === name));
  const order = await waitingFor("paid");
  const signal = (name: string, value: unknown, headers = {}) =>
    chat.request("POST", `/tasks/${order.id}/signals/${name}`, JSON.stringify(value), headers);
  return { ...app, submission, order, signal, waitingFor };
}

describe("a task", CONCURRENTLY, () => {
  test("is in the graph under its call and run, across a restart", async (t) => {
    const { chat, worker } = await startOrder(t);
    await worker.restart();
    const [run, call, order, ...rest] = await chat.tasks();

    assert.deepEqual(
      [run.kind, call.kind, order.kind, rest],
      ["everturn.run", "everturn.tool", "shop.order", []],
    );
    assert.deepEqual([call.owner, order.owner, call.call_id], [run.id, call.id, "call_tea"]);
    assert.deepEqual([run.waits_for, call.waits_for, order.status], [[call.id], [order.id], "waiting"]);
    assert.equal((await chat.view()).status, "waiting");
  });

  test("keeps a signal that comes early, and takes a repeated delivery once", async (t) => {
    const { chat, worker, submission, signal } = await startOrder(t);
    for (const carrier of ["post", "sea"]) {
      assert.equal((await signal("shipped", carrier, { "idempotency-key": "k" })).status, 200);
      await worker.restart();
    }
    await signal("paid", 3);

    assert.equal((await chat.wait(submission)).text, "v1: tea for 3 dollars by post");
    assert.deepEqual(await chat.tasks(), []);
    assertRefused(await signal("paid", 3), 404, "not_found");
  });

  test("refuses a signal that is undeclared, of the wrong type or too large", async (t) => {
    const { chat, signal } = await startOrder(t);
    const before = await chat.tasks();
    assertRefused(
      await signal("everturn.decision", { approved: true }),
      404,
      "not_found",
      /everturn.decision/,
    );
    assertRefused(await signal("paid", "three"), 400, "invalid");
    assertRefused(await signal("shipped", "x".repeat(300_000)), 413, "too_large");
    assertRefused(await chat.request("POST", "/tasks/nonsense/signals/paid", "3"), 404, "not_found");
    assert.deepEqual(await chat.tasks(), before);
  });

  test("can be aborted alone, and the model is told", async (t) => {
    const { chat, submission, order } = await startOrder(t);
    await chat.post(`/tasks/${order.id}/abort`);

    assert.equal((await chat.wait(submission)).status, "done");
    assert.equal((await chat.entries("tool_result"))[0].is_error, true);
  });

  test("goes with its run at Stop", async (t) => {
    const { chat, submission } = await startOrder(t);
    await chat.post("/abort");

    assert.equal((await chat.wait(submission)).reason, "aborted");
    assert.deepEqual(await chat.tasks(), []);
  });

  test("parked on one build finishes on the next, with its state migrated", async (t) => {
    const { chat, submission, signal, waitingFor, redeploy } = await startOrder(t);
    await signal("paid", 3);
    await waitingFor("shipped");
    await redeploy({ build: V2 });
    await signal("shipped", "post");

    assert.equal((await chat.wait(submission)).text, "v2: tea for 300 cents by post");
  });

  test("is blocked by a rollback, loses nothing, and finishes on the newer build", async (t) => {
    const { chat, submission, order, signal, waitingFor, redeploy } = await startOrder(t);
    await redeploy({ build: V2 });
    await signal("paid", 3);
    await waitingFor("shipped");

    await redeploy({ build: V1 });
    assert.equal((await signal("shipped", "post")).status, 200);
    const { blocked, status } = await chat.view();
    assert.deepEqual([status, blocked.length, blocked[0].id], ["waiting", 1, order.id]);
    assert.match(blocked[0].reason, /version 2, and this build reads up to 1/);

    await redeploy({ build: V2 });
    assert.equal((await chat.wait(submission)).text, "v2: tea for 300 cents by post");
    assert.deepEqual((await chat.view()).blocked, []);
  });

  test("is blocked by a build that lacks its extension", async (t) => {
    const { chat, submission, signal, redeploy } = await startOrder(t);
    await redeploy({ build: builtWorker("everturn-app") });
    assert.match((await chat.view()).blocked[0].reason, /shop.order/);

    await redeploy({ build: V1 });
    await signal("paid", 3);
    await signal("shipped", "post");
    assert.equal((await chat.wait(submission)).text, "v1: tea for 3 dollars by post");
  });
});
