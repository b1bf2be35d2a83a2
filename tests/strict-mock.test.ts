// Proves the mock model server: the vendors' own clients can talk to it, and it refuses bad requests.

import assert from "node:assert/strict";
import { afterEach, beforeEach, describe, test } from "node:test";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import sharp from "sharp";
import * as mock from "./support/model/index.ts";

const { text, thinking, toolCall } = mock;
const apis = ["chat", "responses", "anthropic"] as const;
const models = { chat: "gpt-5.4", responses: "gpt-6.2-sol", anthropic: "claude-opus-5-6" };
const schema = { type: "object" as const, properties: { city: { type: "string" } } };
const user = (content: unknown = "Weather?"): any => ({ role: "user", content });
const assistant = (content: unknown): any => ({ role: "assistant", content });
const system = (content: unknown) => ({ role: "system", content });
const ephemeral = { type: "ephemeral" };

let model: mock.MockModel;
beforeEach(async () => {
  model = await mock.startModel({ apiKey: "key" });
});
afterEach(() => model.close());

type Target = mock.Api | mock.Flavour;
const apiOf = (target: Target) => apis.find((api) => api === target) ?? "chat";
const urlOf = (target: Target) =>
  model.baseUrl(
    apiOf(target),
    mock.flavours.find((name) => name === target),
  );
const client = (target: Target) => ({ baseURL: urlOf(target), apiKey: "key", maxRetries: 0 });

/** Sends a valid request, changed by `fields` and `headers`. */
function post(target: Target, fields: object = {}, headers: object = {}, signal?: AbortSignal) {
  const api = apiOf(target);
  const path = { chat: "chat/completions", responses: "responses", anthropic: "v1/messages" }[api];
  const base = api === "responses" ? { input: [user()] } : { messages: [user()] };
  const limit = api === "anthropic" ? { max_tokens: 2000 } : {};
  const usual = {
    authorization: "Bearer key",
    "content-type": "application/json",
    "anthropic-version": "2026-10-21",
  };
  const body = JSON.stringify({ model: models[api], stream: true, ...base, ...limit, ...fields });
  return fetch(`${urlOf(target)}/${path}`, {
    method: "POST",
    headers: { ...usual, ...headers },
    body,
    signal,
  });
}

const read = async (...request: Parameters<typeof post>) => (await post(...request)).text();

/** Streams one answer through the official client. */
function ask(api: mock.Api, messages: any[] = [user()], fields: object = {}) {
  const common = { model: models[api], ...fields };
  if (api === "chat")
    return new OpenAI(client(api)).chat.completions.stream({ messages, ...common }).finalChatCompletion();
  if (api === "responses")
    return new OpenAI(client(api)).responses.stream({ input: messages, ...common }).finalResponse();
  return new Anthropic(client(api)).messages.stream({ messages, max_tokens: 2000, ...common }).finalMessage();
}

function scriptToolRound() {
  const firstReply = [
    thinking(["Look ", "it up."]),
    text(["One ", "moment."]),
    toolCall("weather", { city: "Oslo" }),
  ];
  model.respond(({ results }) => (results[0] ? `It is ${results[0].text}.` : firstReply));
}

function assertToolRound(thoughts: string[]) {
  assert.deepEqual(model.refused, []);
  const { messages, tools } = model.requests[1];
  assert.deepEqual(tools, [{ name: "weather", description: "", schema }]);
  assert.deepEqual(
    messages.map((message) => [message.role, message.text]),
    [
      ["user", "Weather?"],
      ["assistant", "One moment."],
      ["tool", ""],
    ],
  );
  assert.deepEqual(messages[1].thinking, thoughts);
  assert.deepEqual(messages[1].calls, [
    { id: messages[2].results[0].callId, name: "weather", args: { city: "Oslo" } },
  ]);
}

async function assertRefused(reason: RegExp, ...request: Parameters<typeof post>) {
  const before = model.refused.length;
  const response = await post(...request);
  assert.match(await response.text(), reason);
  assert.ok(response.status >= 400 && response.status < 500);
  assert.equal(model.refused.length, before + 1);
}

describe("a tool round with thinking, through the official client", () => {
  test("Anthropic, whose thinking is bound to its text and prefix", async () => {
    scriptToolRound();
    const fields = {
      tools: [{ name: "weather", input_schema: schema }],
      thinking: { type: "adaptive", display: "summarized" },
    };
    const { content, stop_reason } = (await ask("anthropic", [user()], fields)) as Anthropic.Message;
    assert.equal(stop_reason, "tool_use");
    const [thought, said, call] = content as any[];
    const result = user([{ type: "tool_result", tool_use_id: call.id, content: "cold" }]);
    const messages = [
      user([{ type: "text", text: "Weather?", cache_control: ephemeral }]),
      assistant(content),
      result,
    ];
    const answer = (await ask("anthropic", messages, fields)) as Anthropic.Message;
    assert.partialDeepStrictEqual(answer.content, [{ text: "It is cold." }]);
    assertToolRound(["Look it up."]);

    for (const edit of [{ system: "New" }, { tools: [] }, { messages: messages.with(0, user("Edited")) }]) {
      await assertRefused(/bound to a different/, "anthropic", { ...fields, messages, ...edit });
    }
    for (const damage of [{ thinking: "Edited" }, { signature: thought.signature.slice(0, 60) }]) {
      const damaged = messages.with(1, assistant([{ ...thought, ...damage }, said, call]));
      await assertRefused(/Invalid `signature`/, "anthropic", { ...fields, messages: damaged });
    }
    const beta = { "anthropic-beta": "thinking-binding-controls-2026-08-01" };
    const lenient = { type: "adaptive", block_binding: { prefix_mismatch_behavior: "drop_block" } };
    assert.match(await read("anthropic", { messages, thinking: lenient }, beta), /prefix_binding_mismatch/);
    assert.match(
      await read("anthropic", { ...fields, messages, model: "claude-opus-5" }, beta),
      /model_binding_mismatch/,
    );
  });

  test("Anthropic, which lets the oldest thinking go but none from the middle", async () => {
    model.respond(() => [mock.redactedThinking(), text("Fine.")]);
    const history = [user()];
    for (let turn = 0; turn < 3; turn++) {
      history.push(assistant(((await ask("anthropic", history)) as Anthropic.Message).content), user());
    }
    assert.match(await read("anthropic", { messages: history.with(1, assistant("Fine.")) }), /message_stop/);
    await assertRefused(/bound to a different/, "anthropic", {
      messages: history.with(3, assistant("Fine.")),
    });
  });

  test("Responses, which verifies reasoning and phase", async () => {
    scriptToolRound();
    const fields = {
      store: false,
      reasoning: { summary: "auto" },
      tools: [{ type: "function", name: "weather", parameters: schema }],
    };
    const { output } = (await ask("responses", [user()], fields)) as OpenAI.Responses.Response;
    // The client adds fields of its own for parsed output.
    const [thought, said, call] = JSON.parse(
      JSON.stringify(output, (key, value) => (key.startsWith("parsed") ? undefined : value)),
    );
    const input = [
      user(),
      thought,
      said,
      call,
      { type: "function_call_output", call_id: call.call_id, output: "cold" },
    ];
    assert.partialDeepStrictEqual(await ask("responses", input, fields), { output_text: "It is cold." });
    assertToolRound(["Look it up."]);

    const refuse = (reason: RegExp, changed: unknown[]) =>
      assertRefused(reason, "responses", { ...fields, input: changed });
    await refuse(/not persisted/, input.with(1, { ...thought, encrypted_content: null }));
    await refuse(
      /not be verified/,
      input.with(1, { ...thought, encrypted_content: thought.encrypted_content.slice(0, 40) }),
    );
    await refuse(/lost its phase/, input.with(2, assistant("One moment.")));
    await refuse(/required 'reasoning' item/, input.toSpliced(1, 1));
    await refuse(/required following item/, [user(), thought, user()]);
  });

  for (const flavour of mock.flavours) {
    test(`chat completions at ${flavour}`, async () => {
      scriptToolRound();
      const tools = [{ type: "function" as const, function: { name: "weather", parameters: schema } }];
      async function answer(messages: any[]) {
        const request = { model: "any", messages, tools, stream: true as const };
        const merged: any = { role: "assistant" };
        for await (const chunk of await new OpenAI(client(flavour)).chat.completions.create(request)) {
          const delta: any = chunk.choices[0]?.delta ?? {};
          for (const key of ["content", "reasoning", "reasoning_content"]) {
            if (delta[key]) merged[key] = (merged[key] ?? "") + delta[key];
          }
          for (const detail of delta.reasoning_details ?? [])
            merged.reasoning_details = [{ ...detail, text: merged.reasoning }];
          for (const { index: _index, ...call } of delta.tool_calls ?? []) {
            if (call.id) merged.tool_calls = [call];
            else merged.tool_calls[0].function.arguments += call.function.arguments;
          }
        }
        return merged;
      }
      const first = await answer([user()]);
      const [call] = first.tool_calls;
      const messages = [user(), first, { role: "tool", tool_call_id: call.id, content: "cold" }];
      assert.equal((await answer(messages)).content, "It is cold.");
      assertToolRound(["openai", "gemini", "bare"].includes(flavour) ? [] : ["Look it up."]);

      const demands: Record<string, RegExp> = {
        gemini: /thought_signature/,
        deepseek: /reasoning_content/,
        openrouter: /reasoning_details/,
      };
      const stripped = { ...assistant(first.content), tool_calls: [{ ...call, extra_content: undefined }] };
      if (demands[flavour])
        await assertRefused(demands[flavour], flavour, {
          model: "any",
          messages: messages.with(1, stripped),
        });
    });
  }
});

for (const api of apis) {
  describe(`scripting ${api}`, () => {
    test("echoes by default, and caches only a repeated prefix", async () => {
      const fields = api === "anthropic" ? { cache_control: ephemeral } : {};
      const question = user("x".repeat(400));
      assert.match(JSON.stringify(await ask(api, [question], fields)), /x{400}/);
      await ask(api, [question, assistant("Yes."), user()], fields);
      await ask(api, [user("y".repeat(400)), assistant("Yes."), user()], fields);
      await ask(api, [question]);
      const hits = model.requests.map(({ usage }) => usage.cacheRead >= 100);
      assert.deepEqual(hits, [false, true, false, api !== "anthropic"]);
    });

    test("cuts output at the limit", async () => {
      model.respond(() => "é".repeat(100));
      const limit = {
        chat: "max_completion_tokens",
        responses: "max_output_tokens",
        anthropic: "max_tokens",
      }[api];
      const answer = JSON.stringify(await ask(api, [user()], { [limit]: 16 }));
      assert.match(answer, /"é{32}"/);
      assert.match(answer, /reason":"(length|max_output_tokens|max_tokens)"/);
      assert.equal(model.requests[0].usage.output, 16);
    });

    test("reports scripted usage and stop reason", async () => {
      model.respond(() => [text("No."), mock.usage({ output: 777 }), mock.stopReason("refusal")]);
      const stream = await read(api, api === "chat" ? { stream_options: { include_usage: true } } : {});
      assert.match(stream, /(output|completion)_tokens":777/);
      assert.match(stream, /reason":"(refusal|content_filter)"/);
    });

    test("fails in each scripted way", async () => {
      const failures: [mock.Reply, object][] = [
        [mock.rateLimited(7), { status: 429, message: /Rate limit/ }],
        [mock.quotaExhausted(), { status: 429, message: /quota|spend_limit/ }],
        [mock.overloaded(), { status: api === "anthropic" ? 529 : 503 }],
        [mock.httpError(400), { status: 400, message: /no body/ }],
        [[text("Hal"), mock.streamError()], { message: /Overloaded/ }],
        [[text("Hal"), mock.drop()], { message: /terminated|Connection error/ }],
      ];
      for (const [reply, expected] of failures) {
        model.respond(() => reply);
        await assert.rejects(ask(api), expected);
      }
      model.respond(() => mock.rateLimited(7));
      assert.equal((await post(api)).headers.get("retry-after"), "7");
      model.respond(() => [text("Half"), mock.endEarly()]);
      assert.match((await read(api)).trim().split("\n").at(-1) ?? "", /"Half"/);
      assert.deepEqual(model.refused, []);
    });

    test("cuts the connection inside a signature", async () => {
      model.respond(() => [mock.cutInSignature("Hm")]);
      const { body } = await post(api === "chat" ? "openrouter" : api);
      let received = "";
      await assert.rejects(async () => {
        for await (const bytes of body!) received += Buffer.from(bytes);
      }, /terminated/);
      assert.match(received, /"(signature|encrypted_content)":"[^"]+$/);
    });

    test("holds a reply until released, and sees a client hang up", async () => {
      const gate = Promise.withResolvers<void>();
      model.respond(() => [text(["1111", mock.waitFor(gate.promise), mock.pause(1), "2222"]), mock.stall()]);
      const abort = new AbortController();
      const response = await post(api, {}, {}, abort.signal);
      const request = await model.nextRequest();
      assert.equal(request.usage.output, 1);
      gate.resolve();
      for await (const bytes of response.body!.values({ preventCancel: true })) {
        if (Buffer.from(bytes).includes('"2222"')) break;
      }
      abort.abort();
      await request.disconnected;
      assert.equal(request.usage.output, 2);
    });

    test("overflows in the vendor's words", async () => {
      model.contextWindow = 50;
      await ask(api);
      const words = {
        chat: /maximum context length is 50/,
        responses: /exceeds the context window/,
        anthropic: /prompt is too long/,
      };
      await assert.rejects(ask(api, [user("x".repeat(400))]), words[api]);
      assert.partialDeepStrictEqual(model.refused, [{ overflow: true }]);
    });
  });
}

const picture = async (width: number) =>
  (
    await sharp({ create: { width, height: 8, channels: 3, background: "red" } })
      .png()
      .toBuffer()
  ).toString("base64");
const [png, wide] = [await picture(8), await picture(8001)];
const image = (data: string, media_type = "image/png") => ({
  type: "image",
  source: { type: "base64", media_type, data },
});
const imageUrl = { type: "image_url", image_url: { url: `data:image/png;base64,${png}` } };
const inputImage = { type: "input_image", image_url: imageUrl.image_url.url };
const say = (...messages: unknown[]) => ({ messages: [user(), ...messages] });
const items = (...input: unknown[]) => ({ input: [user(), ...input] });
const use = (id = "a", input: unknown = {}) => assistant([{ type: "tool_use", id, name: "f", input }]);
const result = { type: "tool_result", tool_use_id: "a", content: "ok" };
const calls = (id = "a", json = "{}") => ({
  ...assistant(null),
  tool_calls: [{ id, type: "function", function: { name: "f", arguments: json } }],
});
const toolSays = (content: unknown = "ok") => ({ role: "tool", tool_call_id: "a", content });
const call = { type: "function_call", call_id: "a", name: "f", arguments: "{}" };
const output = { type: "function_call_output", call_id: "a", output: "ok" };
const tool = (name = "f", input_schema: object = schema) => ({ name, input_schema });
const functions = (fields: object) => ({ tools: [{ type: "function", function: { name: "f", ...fields } }] });
const addition = { type: "tool_addition", tool: { type: "tool_reference", name: "g" } };
const toolChanges = { "anthropic-beta": "mid-conversation-tool-changes-2026-07-01" };
const marked = { type: "text", text: "x", cache_control: ephemeral };

test("accepts images, and tool changes that have their beta", async () => {
  await read("chat", say(user([imageUrl])));
  await read("responses", items(call, { ...output, output: [inputImage] }));
  const tools = [tool(), { ...tool("g"), defer_loading: true }];
  const removal = { type: "tool_removal", tool: { type: "tool_reference", name: "f" } };
  await read("anthropic", { tools, ...say(user([image(png)]), system([addition, removal])) }, toolChanges);
  assert.deepEqual(model.refused, []);
  const [chat, responses, anthropic] = model.requests;
  for (const { images } of [chat.messages[1], responses.results[0], anthropic.messages[1]]) {
    assert.deepEqual(images, [{ mediaType: "image/png", data: png }]);
  }
  assert.deepEqual(
    anthropic.tools.map(({ name }) => name),
    ["g"],
  );
});

const badRequests: Partial<Record<Target, [reason: RegExp, fields: object, headers?: object][]>> = {
  anthropic: [
    [/API key/, {}, { authorization: "Bearer wrong" }],
    [/anthropic-version/, {}, { "anthropic-version": "" }],
    [/Unrecognized key/, { store: false }],
    [/expected number/, { max_tokens: "9" }],
    [/the maximum/, { max_tokens: 128_001 }],
    [/temperature/, { temperature: 1, model: "claude-haiku-4-5" }],
    [/type.enabled/, { thinking: { type: "enabled", budget_tokens: 1024 } }],
    [/type.adaptive/, { thinking: { type: "adaptive" }, model: "claude-haiku-4-5" }],
    [/greater than/, { thinking: { type: "enabled", budget_tokens: 2000 }, model: "claude-haiku-4-5" }],
    [/binding-controls/, { thinking: { type: "adaptive", block_binding: {} } }],
    [/first message/, { messages: [assistant("Hi"), user()] }],
    [/non-whitespace/, say(user(" \n"))],
    [/non-empty/, say(assistant([]), user())],
    [/surrogate/, say(user("\ud83d"))],
    [/prefill/, say(assistant("So"))],
    [/tools.0.name/, { tools: [tool("a.b")] }],
    [/names must be unique/, { tools: [tool(), tool()] }],
    [/top level/, { tools: [tool("f", { ...schema, anyOf: [schema] })] }],
    [/Invalid schema/, { tools: [tool("f", { ...schema, required: true })] }],
    [/content.0.id/, say(use("a|b"), user([result]))],
    [/content.0.input/, say(use("a", []), user([result]))],
    [/without `tool_result`/, say(use(), user([{ type: "text", text: "First" }, result]))],
    [/unexpected `tool_use_id`/, say(use(), user([result, result]))],
    [/ids must be unique/, say(use(), user([result]), use(), user([result]))],
    [/is_error/, say(use(), user([{ ...result, is_error: true, content: [image(png)] }]))],
    [/content.0.type/, say(assistant([image(png)]), user())],
    [/does not match/, say(user([image(png, "image/jpeg")]))],
    [/Could not process/, say(user([image(png.slice(0, 88))]))],
    [/invalid base64/, say(user([image("not base64!")]))],
    [/dimensions/, say(user([image(wide)]))],
    [/image exceeds/, say(user([image("A".repeat(6 << 20))]))],
    [/maximum of 4/, { system: [marked, marked, marked, marked], cache_control: ephemeral }],
    [/must follow a user/, say(assistant("Hi"), system("Note"))],
    [/must be last/, say(system("Note"), user())],
    [/not supported on this model/, { ...say(system("Note")), model: "claude-sonnet-5" }],
    [/requires the beta/, { ...say(system([addition])), tools: [tool("g")] }],
    [/tool_reference_unresolved/, say(system([addition])), toolChanges],
  ],
  responses: [
    [/API key/, {}, { authorization: "" }],
    [/Unrecognized key/, { max_tokens: 100 }],
    [/max_output_tokens/, { max_output_tokens: 15 }],
    [/temperature/, { temperature: 0.5 }],
    [/reasoning effort/, { reasoning: { effort: "low" }, model: "gpt-4.1" }],
    [/prompt_cache_key/, { prompt_cache_key: "k".repeat(65) }],
    [/content.0.type/, items(assistant([{ type: "input_text", text: "Hi" }]))],
    [/only allowed for/, items(system([inputImage]))],
    [/No tool output/, items(call, user())],
    [/No tool call/, items(output, call)],
    [/input.1.id/, items({ ...call, id: "toolu_1" }, output)],
    [/JSON object/, items({ ...call, arguments: "null" }, output)],
    [/not persisted/, items({ type: "item_reference", id: "msg_1" })],
  ],
  openai: [
    [/max_completion_tokens/, { max_tokens: 100 }],
    [/tools: Too small/, { tools: [] }],
    [/Function tools with/, { ...functions({}), model: "gpt-5.6-sol" }],
    [/additionalProperties/, functions({ parameters: schema, strict: true })],
    [/missing items/, functions({ parameters: { type: "object", properties: { list: { type: "array" } } } })],
    [/got null/, say(assistant(null), user())],
    [/Unknown parameter/, say({ ...assistant("Hi"), reasoning_content: "Hm" }, user())],
    [/must be followed/, say(calls(), user(), toolSays())],
    [/must be a response/, say(calls(), toolSays(), toolSays())],
    [/tool_calls.0.id/, say(calls("a".repeat(41)), toolSays())],
    [/JSON object/, say(calls("a", '{"cut'), toolSays())],
    [/content.0.type/, say(calls(), toolSays([imageUrl]))],
  ],
  gemini: [
    [/Cannot find field/, { store: false }],
    [/Unrecognized key/, { usage: { include: true } }],
    [/referenced name/, { ...say(calls(), toolSays('[{"$ref":"#"}]')), model: "gemini-2.5-flash" }],
    [
      /Unsupported image type/,
      say(user([{ ...imageUrl, image_url: { url: "data:image/gif;base64,AAAA" } }])),
    ],
  ],
  deepseek: [[/messages.1.role/, say({ role: "developer", content: "Note" })]],
  "llama-cpp": [[/at the beginning/, say(system("Note"))]],
  cloudflare: [[/got null/, say(calls(), toolSays())]],
};

for (const [target, rows] of Object.entries(badRequests)) {
  describe(`${target} refuses`, () => {
    for (const [reason, fields, headers] of rows) {
      test(reason.source, () => assertRefused(reason, target as Target, fields, headers));
    }
  });
}
