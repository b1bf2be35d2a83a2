// A tool call that waits for a person.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import {
  assertRefused,
  callThenReport,
  CONCURRENTLY,
  type Conversation,
  never,
  startApp,
  toolCall,
} from "./support/index.ts";

async function startWaiting(t: TestContext, config = {}) {
  const app = await startApp(t, { config });
  app.model.respond(callThenReport(toolCall("refund", { id: "7" })));
  const watcher = await app.chat.socket();
  const submission = await app.chat.submit("Refund order 7");
  const [approval] = (await watcher.next(({ approvals }) => approvals?.length)).approvals;
  const decide = (body: object) => app.chat.request("POST", `/approvals/${approval.id}`, body);
  return { ...app, submission, approval, decide };
}

describe("an approval", CONCURRENTLY, () => {
  test("is asked once across restarts, and approving twice runs the tool once", async (t) => {
    const { chat, model, tools, worker, submission, approval, decide } = await startWaiting(t);
    assert.deepEqual([approval.tool, approval.arguments], ["refund", { id: "7" }]);
    for (let restarts = 0; restarts < 5; restarts++) {
      await worker.restart();
      const { view } = await (await chat.socket()).nextOf("snapshot");
      assert.deepEqual([view.status, view.approvals], ["waiting", [approval]]);
    }
    assert.equal(tools.calls.all.length, 0);
    const answers = await Promise.all([decide({ approved: true }), decide({ approved: true })]);

    assert.deepEqual(
      answers.map(({ status }) => status),
      [200, 200],
    );
    assert.equal((await chat.wait(submission)).text, "refund ok");
    assertRefused(await decide({ approved: false }), 409, "conflict", /already been approved/);
    assert.deepEqual([tools.calls.all.map(({ args }) => args), model.requests.length], [[{ id: "7" }], 2]);
  });

  test("ends ?wait=true with 202", async (t) => {
    const { chat, model } = await startApp(t);
    model.respond(callThenReport(toolCall("refund")));
    const posted = await chat.request("POST", "/messages?wait=true", { content: "Go" });
    const polled = await chat.request("GET", `/submissions/${posted.body.id}?wait=true`);

    for (const { status, body } of [posted, polled])
      assert.deepEqual([status, body.status], [202, "waiting"]);
  });

  test("that is given just before a kill is acted on, at most once", async (t) => {
    const { chat, model, tools, worker, submission, decide } = await startWaiting(t);
    tools.on("refund", never);
    await decide({ approved: true });
    await worker.restart();
    tools.on("refund", () => "refunded");
    await model.nextRequest(({ results }) => results.length > 0);

    assert.match((await chat.wait(submission)).text, /interrupted|refunded/);
    assert.ok(tools.calls.all.length <= 1);
  });

  test("that is denied tells the model why", async (t) => {
    const { chat, tools, submission, decide } = await startWaiting(t);
    await decide({ approved: false, reason: "Too late" });

    assert.match((await chat.wait(submission)).text, /denied this call: Too late/);
    const [{ decision }] = await chat.entries("tool_result");
    assert.deepEqual(decision, { approved: false, reason: "Too late", by: "owner" });
    assert.deepEqual([tools.calls.all, (await chat.view()).approvals], [[], []]);
  });

  test("expires by its alarm alone, and cannot be given afterwards", async (t) => {
    const { model, tools, worker, decide } = await startWaiting(t, { approval_timeout_seconds: 3 });
    await worker.restart();
    const { results } = await model.nextRequest((request) => request.results.length > 0);

    assert.match(results[0].text, /Nobody approved/);
    assertRefused(await decide({ approved: true }), 404, "not_found");
    assert.deepEqual(tools.calls.all, []);
  });

  test("is withdrawn by Stop", async (t) => {
    const { chat, tools, submission, decide } = await startWaiting(t);
    assert.deepEqual((await chat.post("/abort")).approvals, []);

    assertRefused(await decide({ approved: true }), 404, "not_found");
    assert.deepEqual([(await chat.wait(submission)).reason, tools.calls.all], ["aborted", []]);
  });

  test("covers one call, and not its sibling", async (t) => {
    const { chat, model, tools } = await startApp(t);
    model.respond(callThenReport(toolCall("refund", { id: "a" }), toolCall("refund", { id: "b" })));
    const submission = await chat.submit("Go");
    const { approvals } = await chat.viewWhen((view) => view.approvals.length === 2);
    for (const { id, arguments: args } of approvals)
      await chat.post(`/approvals/${id}`, { approved: args.id === "b" });

    assert.match((await chat.wait(submission)).text, /denied.* \| refund ok/);
    assert.deepEqual(
      tools.calls.all.map(({ args }) => args.id),
      ["b"],
    );
  });

  test("keeps the cache warm only if asked to, and only while it waits", async (t) => {
    const warmers = async (chat: Conversation) =>
      (await chat.tasks()).filter(({ kind }) => kind === "everturn.warming");
    assert.deepEqual(await warmers((await startWaiting(t)).chat), []);

    const { chat, submission, decide } = await startWaiting(t, { cache_warmings: 2 });
    assert.equal((await warmers(chat)).length, 1);
    await decide({ approved: true });
    await chat.wait(submission);
    assert.deepEqual(await warmers(chat), []);
  });
});
