// Work that outlasts one alarm handler, with no client attached.
//
// The tests that take minutes run only with EVERTURN_SLOW_TESTS=1.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  callThenReport,
  gate,
  inTurn,
  paced,
  shown,
  startApp,
  textOf,
  toolCall,
  until,
  words,
} from "./support/index.ts";

const slow = { skip: !process.env.EVERTURN_SLOW_TESTS && "set EVERTURN_SLOW_TESTS=1", timeout: 600_000 };

describe("a long run", { concurrency: true }, () => {
  for (const [moment, nextHandlerIsOpen] of [
    ["as one alarm hands over to the next", false],
    ["inside its second alarm", true],
  ] as const) {
    test(`that is killed ${moment} finishes`, async (t) => {
      const { chat, model, worker, noAlarm } = await startApp(t, { metered: true });
      model.respond(inTurn(() => [paced(words(1000), 200)], "Finished"));
      const submission = await chat.submit("Go");
      await noAlarm(chat);
      await until(async () => (await worker.meter(chat.id)).setAlarm);
      if (nextHandlerIsOpen) await noAlarm(chat);
      assert.equal(model.requests.length, 1, "the hand-over cut the stream");
      await worker.restart();
      await until(() => model.requests[1]);

      assert.equal((await chat.wait(submission)).text, "Finished");
      const [partial] = await chat.entries("assistant");
      assert.ok(partial.aborted && words(1000).join("").startsWith(textOf(partial)));
      assert.match(textOf(partial), /w100 /);
    });
  }

  test("with a slow tool does not count as a stalled stream, and a quiet watcher stays on", async (t) => {
    const { chat, model, tools } = await startApp(t, { config: { idle_timeout_seconds: 10 } });
    model.respond(callThenReport(toolCall("deploy")));
    const stream = await chat.stream();
    tools.on("deploy", () => until(() => stream.keepAlives).then(() => "deployed"));

    assert.equal(await chat.answer("Go"), "deployed");
    assert.equal((await stream.nextOf("settled")).submission.text, "deployed");
    assert.equal(model.requests.length, 2);
  });

  test("of four minutes is one unbroken request", slow, async (t) => {
    const { chat, model, tools } = await startApp(t);
    const [said, called] = [words(2400), gate()];
    model.respond(inTurn(() => [paced(said, 100), toolCall("deploy")], "Finished"));
    tools.on("deploy", () => (called.open(), "deployed"));
    const submission = await chat.submit("Go");
    await called;

    assert.equal((await chat.wait(submission)).text, "Finished");
    assert.deepEqual((await chat.entries("assistant")).map(textOf), [said.join(""), "Finished"]);
    assert.equal(model.requests.length, 2);
  });

  test("that waits for approval renews the prompt cache, across a restart", slow, async (t) => {
    const { chat, model, worker } = await startApp(t, { config: { cache_warmings: 1 } });
    model.respond(inTurn([toolCall("refund")], [], "Refunded"));
    const submission = await chat.ask("Go");
    const before = await chat.view();
    const first = await model.nextRequest();
    await worker.restart();
    const warming = await model.nextRequest(undefined, 400_000);

    assert.deepEqual(shown(warming), shown(first));
    assert.equal(warming.usage.cacheRead, first.usage.cacheWrite);
    await chat.viewWhen(({ usage }) => usage.cost_usd > before.usage.cost_usd);
    await chat.post(`/approvals/${before.approvals[0].id}`, { approved: true });
    assert.equal((await chat.wait(submission)).text, "Refunded");
  });
});
