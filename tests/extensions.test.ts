// The built-in extensions that keep state or start work: todos, sub-agents and schedules.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import {
  callThenReport,
  CONCURRENTLY,
  inTurn,
  type ModelRequest,
  quotaExhausted,
  type Responder,
  shown,
  stall,
  startApp,
  text,
  textOf,
  toolCall,
  until,
  waitFor,
} from "./support/index.ts";

describe("todos", () => {
  test("reach watchers as patches, and survive a restart", async (t) => {
    const { chat, model, worker } = await startApp(t);
    const list = (status: string) => ({
      items: [
        { text: "Pack", status },
        { text: "Ship", status: "pending" },
      ],
    });
    const writes = ["pending", "lost", "done"].map((status) => [toolCall("write_todos", list(status))]);
    model.respond(inTurn(...writes, "Packed", callThenReport(toolCall("read_todos"))));
    const watcher = await chat.socket();
    await chat.answer("Go");
    await watcher.nextOf("settled");
    await worker.restart();

    assert.deepEqual(
      watcher.all.filter(({ type }) => type === "document").map(({ name, patch }) => [name, patch]),
      [
        ["todos", [{ op: "replace", path: "", value: list("pending") }]],
        ["todos", [{ op: "replace", path: "/items/0/status", value: "done" }]],
      ],
    );
    assert.match(model.requests[2].results[0].text, /items\[0\]\.status.*lost/);
    assert.deepEqual((await chat.view()).documents.todos, list("done"));
    assert.deepEqual(JSON.parse(await chat.answer("What is left?")), list("done"));
  });
});

describe("a sub-agent", CONCURRENTLY, () => {
  const HAIKU = "anthropic:claude-haiku-4-5";
  const reviewer = {
    description: "Reviews",
    model: HAIKU,
    instructions: "Review it.",
    environment: "staging",
  };
  const isChild = ({ system }: ModelRequest) => system === reviewer.instructions;

  async function start(t: TestContext, child: Responder, background = false) {
    const app = await startApp(t, { config: { extensions: ["subagent"], agents: { reviewer } } });
    const delegate = callThenReport(
      toolCall("subagent", { task: "Check it", agent: "reviewer", background }),
    );
    app.model.respond((request) => {
      if (isChild(request)) return child(request);
      return request.lastUserText === "Go" ? delegate(request) : `Heard ${request.lastUserText}`;
    });
    return app;
  }

  test("has its own model, tools and usage, and a restart does not redo its work", async (t) => {
    const { chat, model, tools, worker } = await start(
      t,
      inTurn([toolCall("deploy")], [stall()], "Looks good"),
    );
    const watcher = await chat.socket();
    const submission = await chat.submit("Go");
    const { conversation } = await watcher.nextOf("child");
    const halfway = await model.nextRequest((request) => isChild(request) && request.results.length > 0);
    await worker.restart();
    await model.nextRequest((request) => !isChild(request) && request.results.length > 0);

    assert.equal((await chat.wait(submission)).text, "Looks good");
    assert.deepEqual(shown(halfway), ["user: Check it", "assistant:", "tool: deploy ok"]);
    assert.deepEqual(
      halfway.tools.map(({ name }) => name),
      ["deploy", "lookup", "refund"],
    );
    assert.deepEqual(
      tools.calls.all.map(({ headers }) => headers["everturn-environment"]),
      ["staging"],
    );
    const [child, parent] = [await chat.get(`/children/${conversation}`), await chat.view()];
    assert.deepEqual(child.usage_by_model, { [HAIKU]: parent.usage_by_model[HAIKU] });
    assert.equal(textOf((await chat.get(`/children/${conversation}/entries`)).entries.at(-1)), "Looks good");
  });

  test("asks for approval through its parent", async (t) => {
    const { chat } = await start(t, callThenReport(toolCall("refund")));
    const submission = await chat.ask("Go");
    await chat.post(`/approvals/${(await chat.view()).approvals[0].id}`, { approved: true });

    assert.deepEqual([submission.status, (await chat.wait(submission)).text], ["waiting", "refund ok"]);
  });

  test("is stopped with its parent", async (t) => {
    const { chat, model } = await start(t, () => [stall()]);
    const submission = await chat.submit("Go");
    const { disconnected } = await model.nextRequest(isChild);
    await chat.post("/abort");
    await disconnected;

    assert.deepEqual([(await chat.wait(submission)).reason, await chat.tasks()], ["aborted", []]);
  });

  test("that fails gives its parent the reason", async (t) => {
    const { chat } = await start(t, () => quotaExhausted());
    assert.match(await chat.answer("Go"), /gave no answer.*usage limits/);
  });

  test("in the background outlasts Stop and a kill, and reports back once", async (t) => {
    const { chat, model, worker } = await start(t, inTurn([stall()], "Looks good"), true);
    assert.match(await chat.answer("Go"), /^Started/);
    await model.nextRequest(isChild);
    assert.equal((await chat.post("/abort")).status, "idle");
    await worker.restart();
    await model.nextRequest(({ lastUserText }) => lastUserText === "Looks good");
    await chat.viewWhen(({ status }) => status === "idle");

    assert.deepEqual(
      (await chat.transcript()).filter((line) => line.includes("Looks good")),
      ["user: Looks good", "assistant: Heard Looks good"],
    );
  });
});

describe("a schedule", CONCURRENTLY, () => {
  test("that the model sets fires once, by its alarm alone", async (t) => {
    const { chat, model, worker } = await startApp(t, { config: { extensions: ["schedule"] } });
    const schedule = toolCall("schedule", { name: "tea", prompt: "Tea is ready", in_seconds: 3 });
    model.respond(inTurn([schedule], "Will do", "Pouring"));
    await chat.answer("Remind me");
    await worker.restart();
    await model.nextRequest(({ lastUserText }) => lastUserText === "Tea is ready");
    const { documents } = await chat.viewWhen(({ status }) => status === "idle");

    assert.deepEqual((await chat.transcript()).slice(-2), ["user: Tea is ready", "assistant: Pouring"]);
    assert.deepEqual([documents.schedules, (await chat.entries("user")).length], [{}, 2]);
  });

  test("by cron is the only alarm, is replaced by name, and is not inherited", async (t) => {
    const { chat, worker, noAlarm } = await startApp(t, { metered: true });
    await chat.put("/schedules/report", { prompt: "Old", in_seconds: 3600 });
    const daily = { prompt: "Report", cron: "0 9 1 1 *", time_zone: "Asia/Tokyo" };
    const { first_at } = (await chat.put("/schedules/report", daily)).documents.schedules.report;
    await worker.restart();
    await until(async () => (await worker.meter(chat.id)).alarm === first_at);

    assert.match(new Date(first_at).toISOString(), /-01-01T00:00:00/);
    assert.deepEqual([(await chat.tasks()).length, await (await chat.fork("child")).tasks()], [1, []]);
    await chat.delete("/schedules/report");
    await noAlarm(chat);
    assert.deepEqual(await chat.tasks(), []);
  });

  test("fires during a long request, and waits its turn", async (t) => {
    const { chat, model } = await startApp(t);
    const watcher = await chat.socket();
    model.respond(inTurn([waitFor(watcher.nextOf("queued")), text("One")], "Two"));
    await chat.submit("Go");
    await chat.put("/schedules/soon", { prompt: "Wake up", in_seconds: 2 });
    await until(async () => (await chat.entries("assistant")).length === 2);

    assert.deepEqual(await chat.transcript(), [
      "user: Go",
      "assistant: One",
      "user: Wake up",
      "assistant: Two",
    ]);
  });

  test("sleeps until midnight if its budget is spent", async (t) => {
    const { chat, model } = await startApp(t, { config: { budgets: { schedules: { daily_usd: 0 } } } });
    await chat.put("/schedules/now", { prompt: "Wake up", in_seconds: 0 });

    const midnight = await until(async () =>
      (await chat.tasks()).find((task) => task.until % 86_400_000 === 0),
    );
    assert.ok(midnight.until > Date.now());
    assert.deepEqual([await chat.entries("user"), model.requests], [[], []]);
  });
});
