// The EVERTURN variable: redeploys reach old conversations, and mistakes are named and lose nothing.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  assertRefused,
  CONCURRENTLY,
  FORMATS,
  inTurn,
  MODEL,
  MODEL_KEY,
  providers,
  stall,
  startApp,
  until,
  variables,
} from "./support/index.ts";

describe("the configuration", CONCURRENTLY, () => {
  test("that is wrong gives an error that names the key or secret", async (t) => {
    const { chat, model, redeploy } = await startApp(t);
    const url = model.baseUrl("chat");
    const anthropic = (fields: object) => ({ providers: { anthropic: { base_url: url, ...fields } } });
    const mistakes: [Record<string, unknown>, RegExp][] = [
      [{ modle: "a:b" }, /unknown field `modle`/],
      [{ model: "nowhere:small" }, /nowhere/],
      [{ model: "openai:gpt-6.2-sol" }, /OPENAI_API_KEY/],
      [{ max_turns: "many" }, /max_turns/],
      [{ extensions: ["tiem"] }, /"tiem".*time/],
      [{ instructions: "${UNSET_SECRET}" }, /UNSET_SECRET/],
      [{ model: undefined, providers: { local: { base_url: url } } }, /providers\.local.*api/],
      [{ providers: { local: { api: "openai-chat", base_url: url, key: "k" } } }, /providers\.local.*`key`/],
      [{ model: undefined, providers: { "workers-ai": {} } }, /binding/],
      [{ models: { [MODEL]: { price: { input: 1 } } } }, /price.*output/],
      [{ tools: { deploy: { url: "deploy" } } }, /tools\.deploy\.url/],
      [{ tools: { deploy: { url, aproval: true } } }, /tools\.deploy.*`aproval`/],
      [{ tools: { "two words": { url } } }, /tools\.two words/],
      [{ tools: { deploy: { url: `${url} ` } } }, /tools\.deploy\.url.*space/],
      [{ tools: { deploy: { url, headers: { key: "Bearer $MODEL_KEY" } } } }, /\$MODEL_KEY reads no secret/],
      [anthropic({ api_key: "${ MODEL_KEY }" }), /\${ MODEL_KEY } reads no secret/],
      [anthropic({ api_key: "${MODEL-KEY}" }), /\${MODEL-KEY} reads no secret/],
      [anthropic({ api_key: "Bearer ${MODEL_KEY}" }), /anthropic\.api_key must be the key alone/],
      [anthropic({ base_url: `${url}/messages/` }), /base_url: leave out \/v1\/messages/],
      [{ pieces: 2 }, /unknown field `pieces`/],
      [{ fallbacks: { sturdy: ["nowhere:small"] } }, /fallbacks\.sturdy/],
      [{ agents: { reviewer: { model: "nowhere:small" } } }, /agents\.reviewer.*nowhere/],
      [{ agents: { reviewer: { tools: ["lokup"] } } }, /agents\.reviewer.*"lokup"/],
    ];
    for (const [config, message] of mistakes) {
      await t.test(JSON.stringify(config).replace(url, "URL"), async () => {
        await redeploy({ config });
        assertRefused(await chat.request("POST", "/messages", { content: "Hi" }), 500, "bad_config", message);
        assertRefused(await chat.request("GET"), 404, "not_found");
      });
    }
  });

  test("may be JSON text, and text that is not JSON is an error", async (t) => {
    const app = await startApp(t);
    const json = JSON.stringify(variables(app).EVERTURN);
    await app.redeploy({ vars: { EVERTURN: json } });
    assert.equal(await app.chat.answer("Hello"), "Hello");

    await app.redeploy({ vars: { EVERTURN: json.slice(0, -1) } });
    assertRefused(
      await app.chat.request("PUT", "", {}),
      500,
      "bad_config",
      /EVERTURN is not valid JSON: EOF/,
    );
  });

  test("takes a secret as it is pasted or piped, and names one that kept its quotes", async (t) => {
    const { chat, redeploy } = await startApp(t, { vars: { MODEL_KEY: `\ufeff${MODEL_KEY}\r\n` } });
    assert.equal(await chat.answer("Hello"), "Hello");
    for (const OPENAI_API_KEY of ['"sk-1"', "“sk-1”", "sk-1 # mine"]) {
      await redeploy({ vars: { OPENAI_API_KEY } });
      assertRefused(await chat.request("PUT", "", {}), 500, "bad_config", /OPENAI_API_KEY must be the key/);
    }
  });

  test("reaches old conversations, but for what they set themselves", async (t) => {
    const { api, model, redeploy } = await startApp(t, { config: { instructions: "Old rules" } });
    const [following, own] = [api.conversation("following"), api.conversation("own")];
    await own.configure({ model: MODEL, instructions: "Own rules" });
    for (const chat of [following, own]) await chat.answer("Before");
    const haiku = "claude-haiku-4-5";
    await redeploy({ config: { model: `anthropic:${haiku}`, instructions: "New rules", extensions: [] } });
    model.respond(
      (request) => `${request.model}, ${request.system}, ${request.tools.map(({ name }) => name)}`,
    );

    assert.equal(await following.answer("After"), `${haiku}, New rules, deploy,lookup,refund`);
    assert.equal(await own.answer("After"), "claude-sonnet-5-6, Own rules, deploy,lookup,refund");
    assert.equal((await own.configure({ instructions: null })).instructions, "New rules");
  });

  test("that is wrong holds unfinished work until it is mended", async (t) => {
    const { chat, model, worker, redeploy } = await startApp(t, { metered: true });
    model.respond(inTurn([stall()], ({ lastUserText }) => `Re ${lastUserText}`));
    await chat.submit("a");
    await model.nextRequest();
    const queued = await chat.submit("b");
    const brokenAt = Date.now();
    await redeploy({ vars: { MODEL_KEY: undefined } });
    await until(async () => ((await worker.meter(chat.id)).alarm ?? 0) >= brokenAt + 60_000);

    assertRefused(await chat.request("POST", "/messages", { content: "c" }), 500, "bad_config", /MODEL_KEY/);
    assert.deepEqual(await chat.transcript(), ["user: a"]);
    assert.equal((await chat.view()).submissions.length, 2);
    await redeploy();
    await chat.wait(queued);
    assert.deepEqual(await chat.transcript(), ["user: a", "assistant: Re a", "user: b", "assistant: Re b"]);
  });

  test("that is wrong still lets a conversation with unfinished work be deleted", async (t) => {
    const { chat, model, redeploy, filesHold } = await startApp(t);
    model.respond(() => [stall()]);
    await chat.submit("Forget this");
    await redeploy({ config: { modle: "a:b" } });
    await chat.delete();

    assert.equal(filesHold("Forget this"), false);
  });

  test("that drops a conversation's provider refuses its input until it picks another", async (t) => {
    const { chat, redeploy } = await startApp(t, {
      config: ({ model }) => ({ providers: providers(model, FORMATS) }),
    });
    await chat.configure({ model: "openai:gpt-4.1" });
    await chat.answer("Before");
    await redeploy({ config: {} });

    assertRefused(await chat.request("POST", "/messages", { content: "Hi" }), 400, "unknown_model", /openai/);
    await chat.configure({ model: null });
    assert.equal(await chat.answer("After"), "After");
  });

  test("may be absent, and a labelled demo model then streams and calls a tool", async (t) => {
    const { chat } = await startApp(t, { vars: { EVERTURN: undefined } });
    const watcher = await chat.socket();
    const answer = await chat.answer("Hello");
    await watcher.nextOf("settled");

    assert.match(answer, /The tool answered: \d{4}-\d\d-\d\dT.*scripted demo/s);
    assert.ok(watcher.all.filter(({ type }) => type === "delta").length > 20);
    assert.ok(watcher.text.endsWith(answer));
    assert.equal((await chat.entries("tool_result"))[0].tool, "current_time");
    const { model, usage } = await chat.view();
    assert.deepEqual([model, usage.cost_usd], ["demo:scripted", 0]);
  });
});
