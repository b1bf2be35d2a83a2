// One line of JSON for each run, model request, tool call and recovery.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  type App,
  assertRefused,
  CONCURRENTLY,
  httpError,
  inTurn,
  MODEL,
  never,
  signIn,
  stall,
  startApp,
  text,
  toolCall,
  until,
} from "./support/index.ts";

const linesOf = ({ worker }: App): any[] =>
  (worker.logs.match(/^\{"level".*\}$/gm) ?? []).map((line) => JSON.parse(line));
const runsEnded = (app: App, count = 1) =>
  until(() => linesOf(app).filter(({ event }) => event === "run").length === count);
const gist = (app: App) => linesOf(app).map(({ level, event, outcome }) => `${level} ${event} ${outcome}`);

describe("the log", CONCURRENTLY, () => {
  test("has ids, durations and costs, and no content", async (t) => {
    const app = await startApp(t);
    app.tools.on("lookup", () => "private result");
    const calls = [toolCall("lookup", { id: "private argument" }), toolCall("private_name")];
    app.model.respond(inTurn(httpError(529), calls, "private answer"));
    const chat = (await signIn(app.api, "ada")).conversation("ada~chat");
    await chat.answer("private question", { request_id: "first" });
    await chat.answer("private again");
    await runsEnded(app, 2);

    assert.deepEqual(gist(app).toSorted(), [
      ...Array(3).fill("info model_request ok"),
      ...Array(2).fill("info run ok"),
      "info tool_call ok",
      "warn model_request transient",
      "warn tool_call not_found",
    ]);
    const lines = linesOf(app);
    const [first, second] = lines.filter(({ event }) => event === "run");
    const own = lines.filter(({ run }) => run === first.run);
    assert.deepEqual([first.submission, first.responses, own.length], ["first", 2, 6]);
    for (const line of lines) {
      assert.deepEqual([line.conversation, line.user, line.duration_ms >= 0], ["ada~chat", "ada", true]);
    }
    const requests = own.filter(({ event }) => event === "model_request");
    assert.ok(requests.every(({ model }) => model === MODEL) && requests[2].input_tokens > 0);
    assert.ok(Math.abs(requests[1].cost_usd + requests[2].cost_usd - first.cost_usd) < 1e-8);
    assert.ok(Math.abs(first.cost_usd + second.cost_usd - (await chat.view()).usage.cost_usd) < 1e-8);
    assert.ok(first.duration_ms >= 500, "it waited before its retry");
    assert.ok(own.some(({ tool }) => tool === "lookup"));
    assert.doesNotMatch(app.worker.logs, /private/);
  });

  test("tells of a recovery, and of what was stopped", async (t) => {
    const app = await startApp(t);
    app.tools.on("deploy", never);
    app.model.respond(inTurn([toolCall("deploy")], [text(["Half", stall()])]));
    await app.chat.submit("Go");
    await app.tools.calls.next();
    await app.worker.restart();
    await app.model.nextRequest(({ results }) => results.length > 0);
    await app.chat.post("/abort");
    await runsEnded(app);

    const recovery = linesOf(app).find(({ event }) => event === "recovery");
    assert.deepEqual([recovery.level, recovery.kind, recovery.restarts], ["warn", "everturn.tool", 1]);
    for (const line of ["warn tool_call failed", "info model_request aborted", "info run aborted"]) {
      assert.ok(gist(app).includes(line), `${line} in ${gist(app)}`);
    }
    assert.equal(new Set(linesOf(app).map(({ run }) => run)).size, 1);
  });

  test("follows LOG_LEVEL", async (t) => {
    const app = await startApp(t, { vars: { LOG_LEVEL: "off" } });
    app.model.respond(inTurn(httpError(401), "Hi", httpError(401)));
    await app.chat.ask("Fail");
    await app.redeploy({ vars: { LOG_LEVEL: "ERROR" } });
    await app.chat.answer("Hello");
    await app.chat.ask("Fail");
    await runsEnded(app);
    assert.deepEqual(gist(app), ["error run model_error"]);

    await app.redeploy({ vars: { LOG_LEVEL: "loud" } });
    assertRefused(await app.chat.request("PUT", "", {}), 500, "bad_config", /LOG_LEVEL/);
  });
});
