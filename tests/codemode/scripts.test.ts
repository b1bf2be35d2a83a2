// What a script can do, and what the model is told of it.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { CONCURRENTLY, gate, MODEL_KEY, never, toolCall, until } from "../support/index.ts";
import { startScripts } from "./support.ts";

describe("a script", CONCURRENTLY, () => {
  test("calls tools in parallel, and only its result reaches the model", async (t) => {
    const { run, chat, tools, model } = await startScripts(t);
    const full = gate();
    let [open, most] = [0, 0];
    let waiting: Promise<void> | undefined;
    tools.on("lookup", async ({ args }) => {
      most = Math.max(most, ++open);
      if (open === 6 && !waiting) {
        waiting = until(
          async () => (await chat.tasks()).filter(({ kind }) => kind === "everturn.tool").length === 1 + 16,
        ).then(() => full.open());
      }
      await full;
      open--;
      return args.id + "bulk".repeat(20_000);
    });
    const result = await run(`
      const all = await Promise.all(Array.from({ length: 40 }, (_, n) => tools.lookup({ id: n + ":" })));
      console.log("read", all.length, { of: 40n });
      return [all.map((text) => parseInt(text)).join(), all[0].length];`);

    assert.equal(result, `["${[...Array(40).keys()]}",80002]\nConsole:\nread 40 {"of":"40"}`);
    assert.equal(most, 6, "of sixteen calls, this many have a connection");
    assert.equal((await chat.entries("tool_result")).length, 1);
    assert.doesNotMatch(model.requests.at(-1)!.rawBody, /bulk/);
    assert.equal(new Set(tools.calls.all.map(({ headers }) => headers["idempotency-key"])).size, 40);
    assert.deepEqual(await chat.tasks(), []);
  });

  test("can catch each way in which a call fails", async (t) => {
    const { value, chat, tools } = await startScripts(t);
    await chat.configure({ tools: ["codemode", "lookup"] });
    const answers: Record<string, string | Response> = {
      down: new Response("no luck", { status: 503 }),
      huge: "x".repeat(5 << 20),
      secret: `key ${MODEL_KEY}`,
    };
    tools.on("lookup", ({ args }) => answers[args.id]);
    const messages = await value(`
      const nested = (depth) => JSON.parse('{"a":'.repeat(depth) + 1 + "}".repeat(depth));
      const calls = [
        tools.lookup({ id: "down" }), tools.lookup({ id: "huge" }), tools.lookup({ id: "secret" }),
        tools.lookup({ id: {} }), tools.lookup("text"), tools.lookup(nested(100)), tools.lookup(nested(200)),
        tools.deploy(), tools.codemode({ code: "" }), store.set("deep", nested(100)),
      ];
      return Promise.all(calls.map((call) => call.catch((error) => error.message)));`);

    const expected = [
      /^HTTP 503: no luck$/,
      /The call ran, but the size of its result/,
      /^key \[secret]$/,
      /must be of type string/,
      /arguments are wrong/,
      /must not nest/,
      /arguments are wrong/,
      /no tool named "deploy"/,
      /cannot start another script/,
      /must not nest/,
    ];
    expected.forEach((pattern, index) => assert.match(messages[index], pattern));
    assert.equal(tools.calls.all.length, 3);
  });

  test("that fails says where, and what it had done", async (t) => {
    const { run, model } = await startScripts(t);
    assert.match(await run("return (;"), /^The script failed: SyntaxError/);
    assert.equal(
      await run(`await tools.deploy();\nconsole.log("so far");\nthrow new RangeError("no");`),
      "The script failed: RangeError: no (line 3)\nCalls made before that: 1. They are not undone.\nConsole:\nso far",
    );
    assert.equal(model.requests.at(-1)!.results[0].isError, true);
    assert.match(await run(`\nawait tools.missing()`), /no tool named "missing" \(line 2\)/);
    assert.match(await run("await new Promise(() => {})"), /nothing will settle/);
    assert.equal(await run(`return "a😀".slice(0, 2)`), "a\ufffd");
    assert.match(await run(`//${" ".repeat(140_000)}x`), /longer than 131072 bytes/);
  });

  test("makes the calls that it did not await, unless it throws", async (t) => {
    const { run, chat, tools } = await startScripts(t);
    assert.equal(await run(`for (let n = 0; n < 20; n++) tools.deploy(); return 1`), "1");
    assert.equal(tools.callsTo("deploy").length, 20);
    const submission = await chat.submit(`tools.refund(); await tools.lookup(); tools.deploy(); throw "no"`);
    assert.match(await until(async () => (await chat.wait(submission)).text), /failed: no/);
    assert.deepEqual([tools.calls.all.length, (await chat.view()).approvals], [21, []]);
  });

  test("is stopped with its calls", async (t) => {
    const { chat, tools } = await startScripts(t);
    tools.on("deploy", never);
    await chat.submit(`try { await tools.deploy() } finally { await tools.lookup() }`);
    const call = await tools.calls.next();
    await chat.post("/abort");
    await call.disconnected;
    await until(async () => (await chat.tasks()).length === 0);
    assert.equal(tools.calls.all.length, 1);
    assert.match((await chat.transcript()).at(-1)!, /^tool_result: The call was stopped/);
  });

  test("keeps values for later scripts, and for forks", async (t) => {
    const { run, value, chat, worker } = await startScripts(t);
    await run(`store.set("seen", [1, 2]); await store.set("gone", 1); await store.set("gone", undefined)`);
    await worker.restart();
    const read = `return [await store.get("seen"), await store.get("gone")]`;
    assert.deepEqual(await value(read), [[1, 2], null]);
    assert.equal(await (await chat.fork("fork")).answer(read), "[[1,2],null]");
  });

  test("finds hidden tools with their types, however odd their schemas and names", async (t) => {
    const { run, value, tools, model, chat } = await startScripts(t, {
      config: ({ tools }) => {
        const tool = (name: string, properties = {}, more = {}) => [
          name,
          { url: tools.url(name), exposure: "scripts_only", parameters: { properties, ...more } },
        ];
        const twice = (n: number) => ({ anyOf: Array(8).fill({ $ref: `#/$defs/${n + 1}` }) });
        return {
          tools: Object.fromEntries([
            tool(
              "get-user",
              {
                id: { type: "integer", description: "Whose" },
                tags: { type: "array", items: { enum: ["a", 1] } },
              },
              { required: ["id"] },
            ),
            tool("get_user"),
            tool("list-all"),
            tool("a-b_c"),
            tool("a_b-c"),
            tool("odd", {
              self: { $ref: "#" },
              lost: { $ref: "#/no" },
              bad: { $ref: 1 },
              ok: { type: "string" },
            }),
            tool(
              "vast",
              { root: twice(0) },
              { $defs: Object.fromEntries([...Array(30).keys()].map((n) => [n, twice(n)])) },
            ),
          ]),
        };
      },
    });
    const declared = (name: string) => run(`return (await searchTools("${name}", 1))[0].declaration`);
    assert.equal(
      await declared("get-user"),
      `tools["get-user"](args: {/** Whose */ id: number; tags?: Array<"a" | 1>})`,
    );
    assert.equal(
      await declared("odd"),
      "tools.odd(args: {self?: unknown; lost?: unknown; bad?: unknown; ok?: string})",
    );
    assert.ok((await declared("vast")).length < 9000);
    assert.equal(
      await run("return Object.keys(tools).join()"),
      "a-b_c,a_b-c,get-user,get_user,list-all,odd,vast",
    );
    assert.deepEqual(
      await value(
        `return [await tools["get-user"]({ id: 1 }), await tools.get_user(), await tools.list_all()]`,
      ),
      ["get-user ok", "get_user ok", "list-all ok"],
    );
    assert.match(await run("await tools.a_b_c()"), /could mean any of \["a-b_c", "a_b-c"]/);

    assert.deepEqual(
      model.requests[0].tools.map(({ name }) => name),
      ["codemode"],
    );
    model.respond(({ results }) => results[0]?.text ?? [toolCall("odd")]);
    assert.match(await chat.answer("Call it yourself"), /no tool named "odd"/);
    assert.equal(tools.calls.all.length, 3);
  });
});
