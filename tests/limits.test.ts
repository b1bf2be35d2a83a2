// Each limit takes what is just within it, and refuses what is past it by name.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { startScripts } from "./codemode/support.ts";
import {
  type Answer,
  assertRefused,
  callThenReport,
  CONCURRENTLY,
  startApp,
  textOf,
  toolCall,
  words,
} from "./support/index.ts";
import { imageBlock, png } from "./support/pictures.ts";

const [KIB, MIB] = [1024, 1024 * 1024];
const PICTURE = await png("red");

/** A picture with this many bytes of base64. */
const picture = (bytes: number) => imageBlock(Buffer.concat([PICTURE], Math.ceil(bytes / 4) * 3));
const nested = (levels: number) => JSON.parse(`${"[".repeat(levels)}${"]".repeat(levels)}`);

async function assertLimit(limit: number, name: RegExp, attempt: (size: number) => Promise<Answer>) {
  const within = await attempt(limit);
  assert.ok(within.status < 300, `${name}: ${JSON.stringify(within.body)}`);
  const past = await attempt(limit + 1);
  assertRefused(past, 413, "too_large", name);
  assert.match(past.body.error.message, new RegExp(`\\b${limit}\\b`));
}

describe("limits", CONCURRENTLY, () => {
  test("of a request and of a message", async (t) => {
    const { chat } = await startApp(t);
    const append = (content: unknown, fields = {}) =>
      chat.request("POST", "/messages", { content, append_only: true, ...fields });
    const body = JSON.stringify({ content: "Hi", append_only: true });

    await assertLimit(2 * MIB, /message's text/, (size) => append("x".repeat(size)));
    await assertLimit(5 * MIB, /an image in base64/, (size) => append([picture(size)]));
    await assertLimit(8000, /pixels/, async (side) => append([imageBlock(await png("red", side, 1))]));
    await assertLimit(20, /number of images/, (count) => append(Array(count).fill(picture(KIB))));
    await assertLimit(12 * MIB, /message's images/, (size) =>
      append([4 * MIB, 4 * MIB, size - 8 * MIB].map(picture)),
    );
    await assertLimit(256, /author/, (size) => append("Hi", { author: "x".repeat(size) }));
    // Refusing a longer body may close the connection under its sender, so bad-requests.test.ts does that.
    assert.equal((await chat.request("POST", "/messages", body.padEnd(16 * MIB))).status, 202);
    assert.equal((await chat.view()).last_seq, 7);
  });

  test("of settings and schedules", async (t) => {
    const { chat } = await startApp(t);
    const configure = (settings: object) => chat.request("PUT", "", settings);
    const schedule = (name: unknown, prompt = "Hi") =>
      chat.request("PUT", `/schedules/${name}`, { prompt, in_seconds: 86_400 });

    await assertLimit(512 * KIB, /instructions/, (size) => configure({ instructions: "x".repeat(size) }));
    await assertLimit(8, /budgets/, (count) => configure({ budgets: words(count) }));
    await assertLimit(4 * KIB, /focus/, (size) =>
      chat.request("POST", "/compact", { focus: "x".repeat(size) }),
    );
    await assertLimit(16 * KIB, /prompt/, (size) => schedule(1, "x".repeat(size)));
    for (let name = 2; name < 50; name++) await schedule(name);
    await assertLimit(50, /schedules/, schedule);
  });

  test("of the bytes in a queue", async (t) => {
    const { chat } = await startApp(t);
    await chat.configure({});
    await chat.post("/pause");
    const content = "x".repeat(2 * MIB - KIB);
    for (let count = 0; count < 8; count++) await chat.submit(content);

    assertRefused(
      await chat.request("POST", "/messages", { content }),
      429,
      "queue_full",
      /queued.*16777216/,
    );
    assert.equal((await chat.submit("Short")).status, "queued");
  });

  test("of forks of forks", async (t) => {
    const { api } = await startApp(t);
    const level = (depth: number) => api.conversation(`level-${depth}`);
    const fork = async (depth: number) => {
      await level(depth - 1).submit("Hi", { append_only: true });
      return level(depth - 1).request("POST", "/fork", { id: level(depth).id });
    };
    for (let depth = 1; depth < 64; depth++) await fork(depth);

    await assertLimit(64, /depth of forks/, fork);
    assert.equal((await level(64).entries()).length, 65);
    assertRefused(await level(65).request("GET"), 404, "not_found");
  });

  test("of sub-agents of sub-agents", async (t) => {
    const { chat, model } = await startApp(t, {
      config: { extensions: ["subagent"], agents: { boss: { extensions: ["subagent"] } } },
    });
    model.respond(callThenReport(toolCall("subagent", { task: "Pass it on", agent: "boss" })));

    assert.match(await chat.answer("Go"), /depth of sub-agents is 5, over the limit of 4/);
  });

  test("of nesting, in a call and in a configured schema", async (t) => {
    const { chat, model, tools, redeploy } = await startApp(t);
    model.respond(callThenReport(...[64, 65, 2000].map((n) => toolCall("lookup", { deep: nested(n) }))));
    const [within, past, farPast] = (await chat.answer("Go")).split(" | ");

    assert.deepEqual([within, tools.calls.all.length], ["lookup ok", 1]);
    assert.match(past, /arguments must not nest over 64 levels/);
    assert.match(farPast, /not run/);

    const deep = { url: tools.url("deep"), parameters: { type: "object", examples: nested(64) } };
    await redeploy({ config: { tools: { deep } } });
    assertRefused(await chat.request("PUT", "", {}), 500, "bad_config", /tools.deep.parameters.*64 levels/);
  });

  test("of a tool's text, and of the calls in one response", async (t) => {
    const { chat, model, tools } = await startApp(t);
    const output = (size: number) => `start${"x".repeat(size - 8)}end`;
    tools.on("deploy", ({ args }) => output(Number(args.id)));
    const sized = [50 * KIB, 50 * KIB + 1, 3 * MIB].map((size) =>
      toolCall("deploy", { id: `${size}` }, `c${size}`),
    );
    const rest = Array.from({ length: 126 }, (_, n) => toolCall("lookup", {}, `n${n}`));
    model.respond(({ results }) => (results.length > 0 ? "Done" : [...sized, ...rest]));
    await chat.answer("Go");
    const results = new Map((await chat.entries("tool_result")).map((it) => [it.call_id, textOf(it)]));

    assert.ok(results.get(`c${50 * KIB}`) === output(50 * KIB));
    for (const size of [50 * KIB + 1, 3 * MIB]) {
      assert.ok(results.get(`c${size}`)!.length < 51 * KIB);
      assert.match(results.get(`c${size}`)!, /^startx+\n\[\d+ bytes left out.*\]\nx+end$/);
    }
    assert.equal(tools.calls.all.length, 128);
    assert.match(results.get("n125")!, /at most 128 calls/);
  });

  test("of a script", async (t) => {
    const { run } = await startScripts(t);
    const script = (size: number) => "return 7; //".padEnd(size, "x");

    assert.equal(await run(script(128 * KIB)), "7");
    assert.match(await run(script(128 * KIB + 1)), /script is longer than 131072 bytes/);
  });
});
