// A real model, behind any server that speaks chat completions on loopback. It runs only when asked:
//
//   EVERTURN_TEST_URL=http://127.0.0.1:8000/v1 EVERTURN_TEST_MODEL=ID npm test -- tests/real-model.test.ts

import assert from "node:assert/strict";
import { test } from "node:test";
import { startApp, textOf, until } from "./support/index.ts";

const { EVERTURN_TEST_URL: url, EVERTURN_TEST_MODEL: id = "HuggingFaceTB/SmolLM2-135M-Instruct" } =
  process.env;

test(
  "a real model holds a conversation that survives kill -9",
  { skip: !url && "set EVERTURN_TEST_URL" },
  async (t) => {
    const { chat, worker, stored, filesHold } = await startApp(t, {
      config: {
        model: `real:${id}`,
        providers: { real: { api: "openai-chat", base_url: url } },
        models: { [`real:${id}`]: { max_output_tokens: 120 } },
        tools: undefined,
      },
    });
    assert.match(await chat.answer("What is the capital of France?"), /Paris/);

    const socket = await chat.socket();
    socket.send({ type: "submit", content: "And what is the capital of Italy?" });
    const { submission: second } = await socket.nextOf("settled");
    assert.match(second.text, /Rome/);
    assert.equal(socket.text, second.text);

    const watcher = await chat.socket();
    const third = await chat.submit("Write a long story about a journey between those two cities.");
    await until(() => watcher.text.length > 20);
    await stored(chat, JSON.stringify(watcher.text.slice(0, 20)).slice(1, -1));
    await worker.restart();
    await until(() => filesHold('"aborted":true'));

    const { status, text: story } = await chat.wait(third);
    const [partial, whole, ...rest] = (await chat.entries("assistant")).slice(2);
    console.log((await chat.transcript()).join("\n"));
    console.log(JSON.stringify((await chat.view()).usage));
    assert.deepEqual([status, partial.aborted, textOf(whole), rest], ["done", true, story, []]);
    assert.ok(story.length > 20);
  },
);
