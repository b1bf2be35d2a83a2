// The `AI` binding is the runtime's own. Only the service behind it is a stand-in, which hands each
// request to the strict mock as Cloudflare's chat completions.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, request as send } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { describe, test, type TestContext } from "node:test";
import {
  type App,
  atEnd,
  CONCURRENTLY,
  httpError,
  inTurn,
  MODEL_KEY,
  quotaExhausted,
  rateLimited,
  stall,
  startApp,
  text,
  thinking,
  toolCall,
  words,
} from "./support/index.ts";

interface Run {
  path: string;
  headers: IncomingHttpHeaders;
  inputs: Record<string, unknown>;
  options: Record<string, unknown>;
}

/** The service cuts an answer off here unless it is told otherwise. */
const DEFAULT_MAX_TOKENS = 256;

async function start(t: TestContext, config = {}) {
  const runs: Run[] = [];
  const service = createServer(async (request, response) => {
    const run = { path: request.url, headers: request.headers, ...((await json(request)) as object) } as Run;
    runs.push(run);
    const headers = { "content-type": "application/json", authorization: `Bearer ${MODEL_KEY}` };
    const url = `${app.model.baseUrl("chat", "cloudflare")}/chat/completions`;
    const upstream = send(url, { method: "POST", headers, agent: false }, (reply) => {
      reply.on("error", () => response.destroy()).pipe(response.writeHead(reply.statusCode!, reply.headers));
    });
    response.on("close", () => upstream.destroy());
    const model = request.headers["cf-consn-model-id"];
    upstream.on("error", () => response.destroy());
    upstream.end(JSON.stringify({ max_tokens: DEFAULT_MAX_TOKENS, ...run.inputs, model }));
  });
  await once(service.listen(0, "127.0.0.1"), "listening");
  atEnd(t, () => service.close().closeAllConnections());
  const app: App = await startApp(t, {
    aiPort: (service.address() as AddressInfo).port,
    config: { model: undefined, providers: undefined, ...config },
  });
  return { ...app, runs };
}

describe("the Workers AI binding", CONCURRENTLY, () => {
  test("is the default model when bound, and runs a tool loop with a long answer", async (t) => {
    const { chat, model, runs } = await start(t);
    const long = words(1000).join("");
    model.respond(inTurn([thinking("Hm"), toolCall("lookup", { id: "1" })], long));

    assert.equal(await chat.answer("Go"), long);
    assert.equal(model.requests[1].model, "@cf/zai-org/glm-4.7-flash");
    assert.equal(model.requests[1].results[0].text, "lookup ok");
    assert.ok(!("model" in runs[0].inputs) && runs[0].headers["x-session-affinity"]);
    assert.equal(runs[1].headers["x-session-affinity"], runs[0].headers["x-session-affinity"]);
    assert.ok((await chat.view()).usage.cost_usd > 0);
  });

  test("reads the native stream of older models", async (t) => {
    const { chat, model, tools } = await start(t, {
      model: "workers-ai:@cf/meta/llama-3.3-70b-instruct-fp8-fast",
    });
    const native = (...events: object[]) => {
      const frames = [...events.map((event) => JSON.stringify(event)), "[DONE]"].map(
        (data) => `data: ${data}\n\n`,
      );
      return httpError(200, frames.join(""), { "content-type": "text/event-stream" });
    };
    const counted = { response: "", usage: { prompt_tokens: 30, completion_tokens: 4, total_tokens: 34 } };
    model.respond(
      inTurn(
        native({ response: null, tool_calls: [{ name: "lookup", arguments: { id: "1" } }] }, counted),
        native({ response: "It is " }, { response: 42 }, counted),
      ),
    );

    assert.equal(await chat.answer("Go"), "It is 42");
    assert.deepEqual(tools.calls.all[0].args, { id: "1" });
    assert.equal((await chat.view()).usage.input_tokens, 60);
  });

  test("goes through the configured gateway", async (t) => {
    const { chat, runs } = await start(t, { providers: { "workers-ai": { gateway: "mine" } } });
    await chat.answer("Hello");

    assert.deepEqual([runs[0].path, runs[0].options.gateway], ["/ai-gateway/run?version=3", { id: "mine" }]);
  });

  test("retries when out of capacity, but not when the day's quota is spent", async (t) => {
    const { chat, model } = await start(t);
    model.respond(inTurn(rateLimited(), quotaExhausted()));

    assert.match((await chat.ask("Hello")).message, /daily free allocation/);
    assert.equal(model.requests.length, 2);
  });

  test("is hung up on at Stop, and resumes after a kill", async (t) => {
    const { chat, model, worker } = await start(t);
    model.respond(inTurn([text(["Half", stall()])], [stall()], "Whole"));
    const watcher = await chat.socket();
    await chat.submit("One");
    await watcher.nextOf("delta");
    await chat.post("/abort");
    await (
      await model.nextRequest()
    ).disconnected;

    const submission = await chat.submit("Two");
    await model.nextRequest();
    await worker.restart();
    await model.nextRequest();
    assert.equal((await chat.wait(submission)).text, "Whole");
  });
});
