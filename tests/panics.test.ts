// A panic in a Rust tool aborts the isolate, and every conversation in it.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { builtWorker, CONCURRENTLY, gate, startApp, text, toolCall, waitFor } from "./support/index.ts";

const options = { build: builtWorker("everturn-test-shop-v1"), autoRestart: true, mayCrash: true };

describe("a tool that panics", CONCURRENTLY, () => {
  for (const [kind, tool, crashes, error] of [
    ["unsafe", "crash", 1, /interrupted.*outcome is unknown/],
    ["replay-safe", "crash_again", 3, /given up.*outcome is unknown/],
  ] as const) {
    test(`and is ${kind} ends with an error, and a streaming neighbour finishes`, async (t) => {
      const { api, model, worker } = await startApp(t, options);
      const [culprit, neighbour] = [api.conversation("culprit"), api.conversation("neighbour")];
      const [accepted, givenUp, finished] = [gate(), gate(), gate()];
      model.respond(({ lastUserText, results }) => {
        if (lastUserText === "Stream") {
          if (worker.crashes === crashes) finished.open();
          return [text(["Before ", waitFor(givenUp), "after"])];
        }
        if (results.length === 0) return [waitFor(accepted), toolCall(tool)];
        givenUp.open();
        return results[0].text;
      });
      const streaming = await neighbour.submit("Stream");
      await model.nextRequest();
      const crashing = await culprit.submit("Crash");
      accepted.open();
      await Promise.all([givenUp, finished]);

      assert.match((await culprit.wait(crashing)).text, error);
      assert.equal((await neighbour.wait(streaming)).text, "Before after");
      assert.equal((await culprit.entries("tool_result"))[0].is_error, true);
      assert.equal(worker.crashes, crashes);
      assert.match(worker.logs, /lib\.rs:\d+[^]*the tool has a bug/);
      model.respond(() => "Still here");
      assert.equal(await culprit.answer("And now?"), "Still here");
    });
  }
});
