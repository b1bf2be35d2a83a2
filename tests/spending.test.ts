// A conversation's cap, and daily budgets that conversations share.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  assertRefused,
  CONCURRENTLY,
  type Conversation,
  endEarly,
  HOSTS,
  inTurn,
  MODEL,
  type ModelRequest,
  stall,
  startApp,
  text,
  toolCall,
  until,
  usage,
  using,
} from "./support/index.ts";

/** A token of output costs a tenth of a cent, and input is free. */
const models = { [MODEL]: { price: { input: 0, output: 1000 } } };
/** 100 tokens, which cost ten cents. */
const DIME = "abcd".repeat(100);
const billed = ({ requests }: { requests: ModelRequest[] }) =>
  requests.reduce((tokens, request) => tokens + request.usage.output, 0) / 1000;

describe("max_cost_usd", CONCURRENTLY, () => {
  test("cuts an answer short, keeps its text, and holds until it is raised", async (t) => {
    const { chat, model, worker } = await startApp(t, { config: { models, max_cost_usd: 0.25 } });
    model.respond(() => DIME.repeat(5));
    const { reason, text: kept } = await chat.ask("Go");
    await worker.restart();

    assert.deepEqual([reason, kept.length, billed(model)], ["cost_cap", 1000, 0.25]);
    assert.deepEqual([(await chat.ask("More")).reason, model.requests.length], ["cost_cap", 1]);
    await chat.configure({ max_cost_usd: 1 });
    assert.equal(await chat.answer("More"), DIME.repeat(5));
  });

  test("ends an endless tool loop, and counts attempts that were cut off", async (t) => {
    const { chat, model, worker, stored } = await startApp(t, { config: { models, max_cost_usd: 0.55 } });
    model.respond(
      inTurn([text([DIME, stall()])], [text([DIME, endEarly()])], [text(DIME), toolCall("lookup")]),
    );
    const submission = await chat.submit("Go");
    await stored(chat, DIME);
    await worker.restart();

    assert.equal((await chat.wait(submission)).reason, "cost_cap");
    assert.ok(billed(model) > 0.4 && billed(model) <= 0.55, `$${billed(model)} was billed`);
  });

  test("counts a request that is reset before its first event, and not one that is refused", async (t) => {
    const config = ({ tools }: any) => ({
      max_retries: 0,
      providers: { anthropic: { base_url: tools.url("host"), api_key: "${MODEL_KEY}" } },
    });
    const { api, tools } = await startApp(t, { config });
    const tokensAfter = async (id: string, answer: () => Response) => {
      tools.on("host/v1/messages", answer);
      assert.equal((await api.conversation(id).ask(DIME)).reason, "model_error");
      return (await api.conversation(id).view()).usage.input_tokens;
    };
    assert.ok((await tokensAfter("reset", () => assert.fail("this breaks the connection"))) > 100);
    assert.equal(await tokensAfter("refused", () => new Response("", { status: 529 })), 0);
    assert.equal(tools.callsTo("host/v1/messages").length, 2);
  });

  test("is not passed by sub-agents that run at once", async (t) => {
    const { chat, model } = await startApp(t, {
      config: { models, max_cost_usd: 0.5, extensions: ["subagent"] },
    });
    model.respond(inTurn(Array(8).fill(toolCall("subagent", { task: "Write" })), DIME));

    assert.equal((await chat.ask("Go")).reason, "cost_cap");
    assert.ok(billed(model) > 0.4 && billed(model) <= 0.5, `$${billed(model)} was billed`);
  });

  test("is refused for a model with no price", async (t) => {
    const { chat, model } = await startApp(t, using(HOSTS.at(-1)!));
    assertRefused(await chat.request("PUT", "", { max_cost_usd: 1 }), 400, "unpriced_model", /local:small/);
    assert.deepEqual(model.requests, []);
  });
});

/** Budgets renew at midnight UTC, which would undo what a test has spent. */
async function clearOfMidnight(): Promise<void> {
  const DAY_MS = 24 * 3600 * 1000;
  await until(() => Date.now() % DAY_MS < DAY_MS - 60_000);
}

describe("a daily budget", CONCURRENTLY, () => {
  const team = { models, default_budgets: ["team"], budgets: { team: { daily_usd: 0.25 } } };
  /** What a conversation spent is known to others once it has reported. */
  const reported = (chat: Conversation) =>
    until(async () => (await chat.tasks()).every((task) => task.until > Date.now() + 1000));

  test("is not escaped by a fork, a new conversation, deletion or a restart", async (t) => {
    await clearOfMidnight();
    const { api, chat, model, worker } = await startApp(t, { config: team });
    model.respond(() => DIME);
    const spend = async (spender: Conversation) => {
      await spender.answer("Go");
      await reported(spender);
    };
    await spend(chat);
    await spend(await chat.fork("child"));
    await worker.restart();
    await spend(api.conversation("fresh"));
    await api.conversation("fresh").delete();
    await worker.restart();

    for (const id of ["chat", "child", "fresh", "another"]) {
      const { reason, message } = await api.conversation(id).ask("More");
      assert.deepEqual([reason, /"team"/.test(message)], ["budget", true]);
    }
    assert.equal(model.requests.length, 3);
    await chat.configure({ budgets: ["other team"] });
    assert.equal(await chat.answer("More"), DIME);
  });

  test("counts tokens for a model with no price", async (t) => {
    await clearOfMidnight();
    const config = { default_budgets: ["team"], budgets: { team: { daily_tokens: 2500 } } };
    const { chat, model } = await startApp(
      t,
      using(
        HOSTS.find(({ flavour }) => flavour === "ollama")!,
        config,
      ),
    );
    model.respond(() => [toolCall("lookup"), usage({ input: 900, cacheRead: 0, output: 100 })]);

    assert.deepEqual([(await chat.ask("Go")).reason, model.requests.length], ["budget", 3]);
  });
});
