// What Cloudflare does and local workerd does not, brought about by hand.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  assertRefused,
  callThenReport,
  CONCURRENTLY,
  gate,
  never,
  stall,
  startApp,
  text,
  toolCall,
  until,
  waitFor,
} from "./support/index.ts";

describe("on Cloudflare", CONCURRENTLY, () => {
  test("a message is not acknowledged without its alarm, which is then tried again", async (t) => {
    const { chat, model, worker } = await startApp(t, { controlled: true, metered: true });
    model.respond(() => [stall()]);
    await worker.control(chat.id, "refuse_alarms");
    const refused = await chat.request("POST", "/messages", { content: "Hi", request_id: "r" });
    assertRefused(refused, 503, "unavailable", /alarm/);
    assert.equal(refused.headers.get("retry-after"), "1");

    await worker.control(chat.id, "accept_alarms");
    await until(
      async () =>
        (await chat.request("POST", "/messages", { content: "Hi", request_id: "r" })).status === 202,
    );
    await model.nextRequest();
    model.respond(() => "Back");
    await worker.restart();
    await until(() => model.requests.length === 2);
    assert.equal((await chat.wait({ id: "r" })).text, "Back");
  });

  test("a retryable call is sent again only if that is safe, and an overloaded one never", async (t) => {
    const { chat, worker } = await startApp(t, { controlled: true });
    const after = async (fault: "retryable" | "overloaded", method: string, path: string, body?: object) => {
      await worker.control(chat.id, fault);
      return chat.request(method, path, body);
    };
    const message = { content: "Hi", append_only: true };
    assert.equal(
      (await after("retryable", "POST", "/messages", { ...message, request_id: "r" })).status,
      202,
    );
    assert.equal((await after("retryable", "GET", "")).status, 200);
    assertRefused(await after("retryable", "POST", "/messages", message), 503, "unavailable");
    assert.equal((await chat.entries()).length, 2);

    for (const path of ["", "/export", "/submissions/r?wait=true"]) {
      const refused = await after("overloaded", "GET", path);
      assertRefused(refused, 503, "overloaded");
      assert.equal(refused.headers.get("retry-after"), "10");
    }
  });

  test("six tool calls wait for headers at once, and the others' deadlines have not begun", async (t) => {
    const config = ({ tools }: any) => ({ tools: { slow: { url: tools.url("slow"), timeout_seconds: 4 } } });
    const { chat, model, tools } = await startApp(t, { config });
    let [open, most] = [0, 0];
    tools.on("slow", async () => {
      most = Math.max(most, ++open);
      await sleep(1500);
      open--;
      return "ok";
    });
    model.respond(callThenReport(...Array(24).fill(toolCall("slow"))));
    assert.deepEqual([await chat.answer("Go"), most], [Array(24).fill("ok").join(" | "), 6]);
  });

  test("doctor finds addresses that a deployed Worker cannot reach", async (t) => {
    const { api } = await startApp(t);
    assert.equal((await api.request("GET", "/v1/doctor")).body.error, null);
    const { error } = (await api.request("GET", "/v1/doctor", undefined, { "cf-ray": "1-AMS" })).body;
    assert.match(error.message, /providers.anthropic.base_url, tools.lookup.url, .* cannot reach/);
  });

  test("a tool and a stream outlast eight kills, and a deploy is not counted", async (t) => {
    const { api, model, tools, worker, redeploy } = await startApp(t);
    const [calling, streaming, end] = [api.conversation("calling"), api.conversation("streaming"), gate()];
    let isOver = false;
    tools.on("lookup", () => (isOver ? "found" : never()));
    const call = callThenReport(toolCall("lookup"));
    model.respond((request) =>
      request.lastUserText === "Stream" ? [text(["One ", waitFor(end), "two"])] : call(request),
    );
    const submissions = [await calling.submit("Call"), await streaming.submit("Stream")];
    const resumed = (times: number) =>
      until(() => tools.calls.all.length === times && model.requests.length === times + 1);
    for (let kills = 1; kills <= 8; kills++) {
      await resumed(kills);
      await worker.restart();
    }
    await resumed(9);
    await redeploy({ config: { instructions: "Be new." } });
    await resumed(10);
    assert.deepEqual(
      (await streaming.tasks()).map(({ interruptions }) => interruptions),
      [8],
    );
    assert.doesNotMatch(worker.logs, /"delay_ms":[1-9]/);

    isOver = true;
    end.open();
    await worker.restart();
    assert.deepEqual(
      [(await calling.wait(submissions[0])).text, (await streaming.wait(submissions[1])).text],
      ["found", "One two"],
    );
  });
});
