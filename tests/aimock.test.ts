// The three wire formats against a mock that others wrote.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { LLMock } from "@copilotkit/aimock";
import { atEnd, CONCURRENTLY, startApp } from "./support/index.ts";

describe("against aimock", CONCURRENTLY, () => {
  for (const api of ["openai-chat", "openai-responses", "anthropic"]) {
    test(`${api} streams text and reasoning, calls tools and retries`, async (t) => {
      const mock = new LLMock({ host: "127.0.0.1", port: 0, chunkSize: 5, strict: true, logLevel: "silent" });
      const toolCalls = ["lookup", "deploy"].map((name) => ({ name, arguments: { id: `for ${name}` } }));
      mock.on({ userMessage: "Hello" }, { content: "Hello to you, 世界", reasoning: "A greeting." });
      mock.on({ userMessage: "Ship it", toolResultContains: "deploy ok" }, { content: "Shipped" });
      mock.on({ userMessage: "Ship it" }, { toolCalls });
      await mock.start();
      atEnd(t, () => mock.stop());
      const local = { api, base_url: `${mock.url}/v1`, api_key: "${MODEL_KEY}" };
      const { chat, tools } = await startApp(t, { config: { model: "local:small", providers: { local } } });
      const watcher = await chat.socket();

      assert.equal(await chat.answer("Hello"), "Hello to you, 世界");
      await watcher.nextOf("settled");
      assert.equal(watcher.text, "Hello to you, 世界");
      assert.equal(
        watcher.all.flatMap(({ type, text }) => (type === "thinking" ? [text] : [])).join(""),
        "A greeting.",
      );

      mock.nextRequestError(500);
      assert.equal(await chat.answer("Ship it"), "Shipped");
      assert.deepEqual(tools.calls.all.map(({ args }) => args.id).sort(), ["for deploy", "for lookup"]);
      assert.deepEqual(
        mock.getRequests().map(({ response }) => response.status),
        [200, 500, 200, 200],
      );
    });
  }
});
