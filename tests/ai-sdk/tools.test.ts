// Approvals, and tools that the client runs.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  assertRefused,
  callThenReport,
  CONCURRENTLY,
  gate,
  inTurn,
  startApp,
  text,
  toolCall,
  until,
  waitFor,
} from "../support/index.ts";
import { CLIENT_TOOLS, Page, post, textIn } from "./page.ts";

const answer = (page: Page, { toolCallId }: { toolCallId: string }, output: unknown) =>
  page.addToolOutput({ tool: "locate", toolCallId, output });

describe("an approval", CONCURRENTLY, () => {
  test("is asked for, and the same message goes on", async (t) => {
    const { api, model, tools } = await startApp(t);
    model.respond(callThenReport(text("Asking"), toolCall("refund", { id: "7" }), toolCall("lookup")));
    const page = new Page(api);
    await page.say("Refund it");
    assert.equal(page.lines[1], "assistant: Asking refund(approval-requested) lookup(output-available)");
    assert.equal(tools.callsTo("refund").length, 0);
    await page.assertMatchesHistory();

    await page.decide(page.tools[0], true);
    await page.settlesOn(
      "assistant: Asking refund(output-available) lookup(output-available) refund ok | lookup ok",
    );
    await page.assertMatchesHistory();
    assert.equal(textIn(await post(api, page.posts[1])), "refund ok | lookup ok");
    assert.deepEqual(
      tools.callsTo("refund").map(({ args }) => args),
      [{ id: "7" }],
    );
  });

  test("is answered after a kill and a reload, with or without resuming", async (t) => {
    const { api, model, tools, worker } = await startApp(t);
    model.respond(inTurn([toolCall("refund")], [toolCall("refund")], "Done"));
    await new Page(api).say("Twice");
    await worker.restart();
    const loaded = await Page.load(api);
    await loaded.decide(loaded.tools[0], false, "Too much");
    await loaded.settlesOn("assistant: refund(output-denied) refund(approval-requested)");
    assert.match(model.requests[1].results[0].text, /Too much/);

    await worker.restart();
    const resumed = await Page.load(api);
    assert.equal(resumed.tools[0].approval.reason, "Too much");
    await resumed.resumeStream();
    assert.deepEqual(resumed.lines, loaded.lines);
    await resumed.decide(resumed.tools[1], true);
    await resumed.settlesOn("assistant: refund(output-denied) refund(output-available) Done");
    await resumed.assertMatchesHistory();
    assert.equal(tools.calls.all.length, 1);
  });

  test("that someone else has decided shows their decision", async (t) => {
    const { api, chat, model, tools } = await startApp(t);
    model.respond(inTurn([toolCall("refund")], "Not done"));
    const page = new Page(api);
    await page.say("Go");
    await chat.post(`/approvals/${page.tools[0].approval.id}`, { approved: false });
    await page.decide(page.tools[0], true);
    await page.settlesOn("assistant: refund(output-denied) Not done");
    assert.deepEqual([page.tools[0].approval.approved, tools.calls.all], [false, []]);
  });

  test("of a sub-agent's call shows that call", async (t) => {
    const { api, model, tools } = await startApp(t, { config: { extensions: ["subagent"] } });
    model.respond(
      inTurn([toolCall("subagent", { task: "Work" })], [toolCall("refund", { id: "9" })], "Paid", "Done"),
    );
    const page = new Page(api);
    await page.say("Delegate");
    assert.equal(page.lines[1], "assistant: subagent(input-available) refund(approval-requested)");
    assert.deepEqual(page.tools[1].input, { id: "9" });
    await page.assertMatchesHistory();

    await page.decide(page.tools[1], true);
    await page.settlesOn("assistant: subagent(output-available) Done");
    await page.assertMatchesHistory();
    assert.equal(tools.calls.all.length, 1);
  });

  test("that was not sent by itself goes with the next message", async (t) => {
    const { api, model, tools } = await startApp(t);
    model.respond(inTurn([toolCall("refund")], "Refunded", "Welcome"));
    const page = new Page(api, { sendAutomaticallyWhen: undefined });
    await page.say("Go");
    await page.decide(page.tools[0], true);
    await page.say("Thanks");
    assert.deepEqual([page.lines.at(-1), tools.calls.all.length], ["assistant: Welcome", 1]);
  });
});

describe("a client tool", CONCURRENTLY, () => {
  test("is run once by onToolCall, even if the model reuses a call's id", async (t) => {
    const { api, model } = await startApp(t, { config: CLIENT_TOOLS });
    model.respond(
      inTurn([toolCall("locate", { precise: true }, "same")], [toolCall("locate", {}, "same")], "Done"),
    );
    const inputs: unknown[] = [];
    const page: Page = new Page(api, {
      onToolCall({ toolCall: call }) {
        void answer(page, call, { attempt: inputs.push(call.input) });
      },
    });
    await page.say("Where am I?");
    await page.settlesOn("assistant: locate(output-available) locate(output-available) Done");
    assert.deepEqual(inputs, [{ precise: true }, {}]);
    assert.deepEqual(
      model.requests.map(({ results }) => results[0]?.text),
      [undefined, '{"attempt":1}', '{"attempt":2}'],
    );
    assert.equal(page.posts.length, 3);
  });

  test("waits with only its deadline set, and is run after a kill and a reload", async (t) => {
    const { api, chat, model, worker } = await startApp(t, { config: CLIENT_TOOLS, metered: true });
    model.respond(callThenReport(toolCall("locate")));
    await new Page(api).say("Where am I?");
    const [call]: any[] = Object.values((await chat.view()).documents.client_calls);
    await until(async () => (await worker.meter("chat")).alarm === call.expires_at);
    await worker.restart();

    const page: Page = await Page.load(api, {
      onToolCall: ({ toolCall: call }) => void answer(page, call, "Oslo"),
    });
    await page.resumeStream();
    await page.settlesOn("assistant: locate(output-available) Oslo");
    await page.assertMatchesHistory();
    assert.deepEqual((await chat.view()).documents.client_calls, {});
  });

  test("beside an approval is answered first, and can fail", async (t) => {
    const { api, model } = await startApp(t, { config: CLIENT_TOOLS });
    model.respond(callThenReport(toolCall("locate"), toolCall("refund")));
    const page = new Page(api);
    await page.say("Go");
    const [{ toolCallId }] = page.tools;
    await page.addToolOutput({ tool: "locate", toolCallId, state: "output-error", errorText: "No GPS" });
    await until(() => page.tools[0].providerExecuted);
    await page.decide(page.tools[1], true);
    await page.settlesOn("assistant: locate(output-error) refund(output-available) No GPS | refund ok");
    await page.assertMatchesHistory();
  });

  test("is not handed bad arguments, and fails at its deadline", async (t) => {
    const locate = { ...CLIENT_TOOLS.client_tools.locate, timeout_seconds: 1 };
    const { api, chat, model } = await startApp(t, { config: { client_tools: { locate } } });
    model.respond(inTurn([toolCall("locate", { precise: "very" })], [toolCall("locate")], "Gave up"));
    const inputs: unknown[] = [];
    await new Page(api, { onToolCall: ({ toolCall: call }) => void inputs.push(call.input) }).say("Go");
    const view = await chat.viewWhen(({ status }) => status === "idle");

    assert.doesNotMatch(JSON.stringify(inputs), /very/);
    assert.match(model.requests[1].results[0].text, /arguments are wrong/);
    assert.match(model.requests[2].results[0].text, /No client answered/);
    assert.deepEqual(view.documents.client_calls, {});
  });

  test("is answered over plain HTTP", async (t) => {
    const { chat, model } = await startApp(t, { config: CLIENT_TOOLS });
    model.respond(callThenReport(toolCall("locate", { precise: true })));
    const submission = await chat.submit("Where am I?");
    const { documents } = await chat.viewWhen(({ status }) => status === "waiting");
    const [[task, call]] = Object.entries<any>(documents.client_calls);
    assert.deepEqual([call.tool, call.arguments], ["locate", { precise: true }]);

    const signal = `/tasks/${task}/signals/client_result`;
    assertRefused(await chat.request("POST", signal, { city: "Oslo" }), 400, "invalid");
    await chat.post(signal, { output: { city: "Oslo" } });
    assert.equal((await chat.wait(submission)).text, '{"city":"Oslo"}');
  });

  test("must be declared soundly", async (t) => {
    const { chat, redeploy } = await startApp(t);
    for (const client_tools of [
      { "a b": {} },
      { lookup: {} },
      { a: { parameters: 1 } },
      { a: { url: "" } },
    ]) {
      await redeploy({ config: { client_tools } });
      assertRefused(
        await chat.request("POST", "/messages", { content: "Hi" }),
        500,
        "bad_config",
        /client_tools\./,
      );
    }
  });
});

describe("a new message", CONCURRENTLY, () => {
  for (const tool of ["refund", "locate"]) {
    test(`is answered while ${tool} is not`, async (t) => {
      const { api, chat, model, tools } = await startApp(t, { config: CLIENT_TOOLS });
      model.respond(inTurn([toolCall(tool)], "Fine"));
      const page = new Page(api);
      await page.say("Go");
      await page.say("Never mind");

      assert.equal(page.lines.at(-1), "assistant: Fine");
      assert.equal((await Page.load(api)).lines[1], `assistant: ${tool}(output-error)`);
      const { approvals, documents } = await chat.view();
      assert.deepEqual([approvals, documents.client_calls ?? {}, tools.calls.all], [[], {}, []]);
    });
  }

  test("is answered if the run before it asks only later", async (t) => {
    const { api, chat, model } = await startApp(t);
    const queued = gate();
    model.respond(inTurn([waitFor(queued), toolCall("refund")], "Fine"));
    await chat.submit("Go");
    const page = new Page(api);
    const sent = page.say("Never mind");
    await chat.viewWhen(({ submissions }) => submissions.length === 2);
    queued.open();
    await sent;
    assert.equal(page.lines.at(-1), "assistant: Fine");
  });
});
