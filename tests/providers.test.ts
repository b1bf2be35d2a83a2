// Conversations with every host, whose mock refuses what the host would.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  type AppOptions,
  asksForSummary,
  CONCURRENTLY,
  HOSTS,
  inTurn,
  MODEL,
  type ModelRequest,
  providers,
  quotaExhausted,
  shown,
  startApp,
  text,
  thinking,
  toolCall,
  until,
  usage,
  using,
  words,
} from "./support/index.ts";
import { imageBlock, imageResponse, png } from "./support/pictures.ts";

const [red, blue] = await Promise.all([png("red"), png("blue")]);

/** A request's messages as sent, without the cache markers that move with the conversation. */
function wireMessages({ body }: ModelRequest): string[] {
  const unmarked = (key: string, value: unknown) => (key === "cache_control" ? undefined : value);
  return ((body.messages ?? body.input) as unknown[]).map((message) => JSON.stringify(message, unmarked));
}

const promptTokens = ({ usage }: ModelRequest) => usage.input + usage.cacheRead + usage.cacheWrite;

for (const host of HOSTS) {
  describe(`with ${host.title}`, CONCURRENTLY, () => {
    test("thinking and parallel calls survive a restart, under a stable prefix", async (t) => {
      const app = await startApp(t, using(host, { instructions: "Be brief.", thinking: "medium" }));
      const { chat, model, tools, worker } = app;
      const calls = [toolCall("lookup", { id: 'é\n"1"' }), toolCall("refund", { id: "2" })];
      model.respond(
        inTurn(
          [thinking(["Let me ", "see"]), text("Checking"), ...calls],
          [thinking("Good"), text(["Done ", "✓"])],
          "Bye",
        ),
      );
      const submission = await chat.ask("Go");
      await until(async () => (await chat.entries("tool_result")).length);
      await worker.restart();
      await chat.post(`/approvals/${(await chat.view()).approvals[0].id}`, { approved: true });
      assert.equal((await chat.wait(submission)).text, "Done ✓");
      await worker.restart();
      assert.equal(await chat.answer("Thanks"), "Bye");

      const [first, second, third] = model.requests;
      assert.deepEqual(
        tools.calls.all.map(({ args }) => args.id),
        ['é\n"1"', "2"],
      );
      assert.equal(third.system, "Be brief.");
      assert.deepEqual(shown(third), [
        "user: Go",
        "assistant: Checking",
        "tool: lookup ok | refund ok",
        "assistant: Done ✓",
        "user: Thanks",
      ]);
      if (host.replaysReasoning) assert.equal(second.messages[1].thinking.length, 1);
      for (const [earlier, later] of [
        [first, second],
        [second, third],
      ]) {
        const prefix = wireMessages(earlier);
        assert.deepEqual(wireMessages(later).slice(0, prefix.length), prefix);
        if (host.flavour !== "bare") assert.equal(later.usage.cacheRead, promptTokens(earlier));
      }

      const { usage } = await chat.view();
      const billed = (count: (request: ModelRequest) => number) =>
        count(first) + count(second) + count(third);
      if (host.flavour === "bare") return assert.ok(usage.input_tokens > 0 && usage.output_tokens > 0);
      assert.deepEqual(
        [usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, usage.cache_write_tokens],
        [
          billed(promptTokens),
          billed((request) => request.usage.output),
          billed((request) => request.usage.cacheRead),
          billed((request) => request.usage.cacheWrite),
        ],
      );
    });

    test("images go in input and in tool results", async (t) => {
      const { chat, model, tools } = await startApp(t, using(host));
      model.respond(inTurn([toolCall("lookup")], "Red, then blue"));
      tools.on("lookup", () => imageResponse(blue));
      await chat.answer([{ type: "text", text: "Compare" }, imageBlock(red)]);

      const holders = model.requests[1].messages.flatMap((message) => [message, ...message.results]);
      assert.deepEqual(
        holders.flatMap(({ images }) => images),
        [red, blue].map((file) => ({ mediaType: "image/png", data: file.toString("base64") })),
      );
    });

    test("instructions and tools can change between turns", async (t) => {
      const { chat, model } = await startApp(t, using(host, { thinking: "low" }));
      model.respond(({ results, tools }) =>
        results.length + tools.length === 0 || results.length > 0
          ? [thinking("Hm"), text("Done")]
          : [thinking("Hm"), toolCall(tools[0].name)],
      );
      const changes = [
        { instructions: "Speak English.", tools: ["lookup"] },
        { instructions: "Speak French.", tools: ["lookup"] },
        { instructions: "Speak French.", tools: ["deploy", "lookup"] },
        { instructions: "Speak Dutch.", tools: ["deploy"] },
      ];
      for (const change of changes) {
        await chat.configure(change);
        await chat.answer("Go");
        const { system, messages, tools } = model.requests.at(-1)!;
        const told = [
          system,
          ...messages.filter(({ role }) => role === "system").map((message) => message.text),
        ];
        assert.ok(told.findLast((words) => words.includes("Speak"))!.includes(change.instructions));
        assert.deepEqual(tools.map(({ name }) => name).sort(), change.tools);
      }
      model.respond(() => "No tools");
      await chat.configure({ tools: [] });
      assert.equal(await chat.answer("Go"), "No tools");
      assert.equal((await chat.entries("system")).length, 5);
    });

    test("spent credit ends the run after one request", async (t) => {
      const { chat, model } = await startApp(t, using(host));
      model.respond(inTurn(quotaExhausted(), "Topped up"));
      const { status, reason, message } = await chat.ask("Hello");

      assert.deepEqual([status, reason, model.requests.length], ["unanswered", "model_error", 1]);
      assert.match(message, /quota|limits|credits|balance|allocation/i);
      assert.equal(await chat.answer("Again"), "Topped up");
    });

    test("an overflow of a window smaller than expected is compacted away", async (t) => {
      const expected = host.flavour === "ollama" && { context_window: 32_768 };
      const limits = { models: { [host.model]: { max_output_tokens: 500, ...expected } }, extensions: [] };
      const { chat, model } = await startApp(t, { ...using(host, limits), model: { contextWindow: 4000 } });
      model.respond((request) => (asksForSummary(request) ? "They counted." : "Answered"));
      for (let part = 0; part < 5; part++) await chat.submit(words(700).join(""), { append_only: true });

      assert.equal(await chat.answer("So?"), "Answered");
      assert.match(model.requests.at(-1)!.messages[0].text, /They counted/);
      const refused = model.refused.splice(0);
      assert.ok(refused.length > 0 && refused.every(({ overflow }) => overflow), refused[0]?.reason);
    });
  });
}

describe("changing model", CONCURRENTLY, () => {
  const hosts = HOSTS.filter(({ title }) => title !== "OpenAI chat");
  const config: AppOptions["config"] = ({ model }) => ({
    providers: providers(model, hosts),
    models: { "ollama:qwen3:8b": { context_window: 32_768 } },
    thinking: "low",
  });

  test("inside a tool loop works from each host to the next, and back", async (t) => {
    const { chat, model, tools } = await startApp(t, { config });
    const route = [...hosts, ...hosts.toReversed().slice(1)];
    tools.on("lookup", async () => {
      await chat.configure({ model: route[tools.calls.all.length].model });
      return "found";
    });
    model.respond(() => [
      thinking("Hm"),
      model.requests.length < route.length ? toolCall("lookup") : text("Done"),
    ]);

    assert.equal(await chat.answer([{ type: "text", text: "Go" }, imageBlock(red)]), "Done");
    assert.deepEqual(
      (await chat.entries("assistant")).map((entry) => entry.model),
      route.map((host) => host.model),
    );
    assert.equal(Object.keys((await chat.view()).usage_by_model).length, hosts.length);
  });

  test("keeps the cost of each: listed, reported or unknown", async (t) => {
    const { chat, model } = await startApp(t, { config });
    const figures = { input: 1000, cacheRead: 10_000, cacheWrite: 0, output: 100, cost: 0.25 };
    model.respond(() => [text("Hi"), usage(figures)]);
    const names = [MODEL, "openrouter:anthropic/claude-sonnet-5.6", "ollama:qwen3:8b"];
    for (const name of names) {
      await chat.configure({ model: name });
      await chat.answer("Hello");
    }

    const view = await chat.view();
    const [listed, reported, unknown] = names.map((name) => view.usage_by_model[name]);
    // $2 for a million tokens of input, $0.10 from the cache and $10 of output.
    assert.deepEqual([listed.cost_usd, reported.cost_usd, unknown.cost_usd], [0.004, 0.25, 0]);
    assert.deepEqual([view.usage.cost_usd, view.usage.unpriced_tokens], [0.254, 11_100]);
  });
});
