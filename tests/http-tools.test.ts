// Tools from the configuration. However an endpoint behaves, the model gets a result that it can read.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import {
  callThenReport,
  CONCURRENTLY,
  inTurn,
  MODEL_KEY,
  never,
  startApp,
  textOf,
  TOKEN,
  toolCall,
  type ToolHandler,
  until,
} from "./support/index.ts";
import { imageResponse, png } from "./support/pictures.ts";

const SECRET = "ops-secret-for-tests";

/** Has the model call `ops` once, and returns what it was told. */
async function call(t: TestContext, handler: ToolHandler, { tool = {}, args = {} } = {}) {
  const parameters = { type: "object", properties: { service: { type: "string" } } };
  const headers = { Authorization: "Bearer ${OPS_TOKEN}" };
  const app = await startApp(t, {
    vars: { OPS_TOKEN: SECRET },
    config: ({ tools }) => ({
      tools: { ops: { url: tools.url("ops"), description: "Run ops", parameters, headers, ...tool } },
    }),
  });
  app.tools.on("ops", handler);
  app.model.respond(({ results }) => (results.length > 0 ? "Done" : [toolCall("ops", args)]));
  await app.chat.configure({ project: "shop é" });
  await app.chat.answer("Go");
  return { ...app, parameters, result: app.model.requests[1].results[0] };
}

describe("an HTTP tool", CONCURRENTLY, () => {
  test("gets its arguments, its headers and a key for each call", async (t) => {
    const args = { service: "wéb" };
    const { chat, model, tools, result, parameters } = await call(t, () => "Déployé", { args });
    await chat.answer("Again");
    await chat.delete();
    await chat.answer("In a new conversation of the same name");

    const [{ headers, args: received }] = tools.calls.all;
    assert.deepEqual([received, result.text, result.isError], [args, "Déployé", false]);
    assert.deepEqual(
      [
        headers.authorization,
        headers["content-type"],
        headers["everturn-conversation"],
        headers["everturn-project"],
      ],
      [`Bearer ${SECRET}`, "application/json", "chat", "shop%20%C3%A9"],
    );
    assert.equal(new Set(tools.calls.all.map((made) => made.headers["idempotency-key"])).size, 3);
    const offered = model.requests[0].tools.find(({ name }) => name === "ops");
    assert.deepEqual(offered, { name: "ops", description: "Run ops", schema: parameters });
  });

  test("is told what calls it, unless the configuration says otherwise", async (t) => {
    const echo: ToolHandler = ({ headers }) => String(headers["user-agent"]);
    assert.match((await call(t, echo)).result.text, /^everturn\/\d/);
    const tool = { headers: { "User-Agent": "shop" } };
    assert.equal((await call(t, echo, { tool })).result.text, "shop");
  });

  test("is not called with arguments that break its schema, and gets those that were plainly meant", async (t) => {
    const properties = { amount: { type: "number", maximum: 100 }, items: { type: "array", minItems: 1 } };
    const tool = { parameters: { type: "object", properties } };
    const refused = await call(t, () => "Paid", { tool, args: { amount: 5000 } });
    assert.match(refused.result.text, /arguments\.amount: must be <=100, but got 5000/);
    assert.deepEqual(refused.tools.calls.all, []);
    const corrected = await call(t, () => "Paid", { tool, args: { items: "[1,2]" } });
    assert.deepEqual(corrected.tools.calls.all[0].args, { items: [1, 2] });
  });

  test("has its arguments checked as deep as any schema may go", async (t) => {
    const list = { anyOf: [{ type: "null" }, { type: "array", items: { $ref: "#/$defs/list" } }] };
    const tool = { parameters: { properties: { a: { $ref: "#/$defs/list" } }, $defs: { list } } };
    const nested = (levels: number) => ({ a: JSON.parse(`${"[".repeat(levels)}1${"]".repeat(levels)}`) });
    assert.match((await call(t, () => "", { tool, args: nested(41) })).result.text, /must be of type null/);
    assert.match((await call(t, () => "", { tool, args: nested(60) })).result.text, /too deeply nested/);
  });

  test("has its text decoded as declared, and any other answer kept as a file", async (t) => {
    const { chat, model, tools, worker, filesHold } = await call(t, () => "");
    const told = async (type: string, body: Buffer<ArrayBuffer>, status = 200) => {
      tools.on("ops", () => new Response(body, { status, headers: { "content-type": type } }));
      await chat.answer("Again");
      return model.requests.at(-1)!.results[0].text;
    };
    const latin1 = Buffer.from("café", "latin1");
    assert.equal(await told("text/plain; charset=windows-1252", latin1), "café");
    assert.equal(await told('application/json;Charset="ISO-8859-1"', latin1, 400), "HTTP 400: café");
    assert.equal(await told("text/csv; charset=Shift_JIS", Buffer.from([0x93, 0xfa, 0x96, 0x7b])), "日本");
    assert.equal(await told("text/plain", Buffer.from("\ufeffcafé", "utf16le")), "café");
    assert.equal(await told("application/octet-stream", Buffer.from("café")), "café");

    const zip = Buffer.from("PK\x03\x04\0\xff", "latin1");
    for (const [type, body, ending] of [
      ["application/zip", zip, "zip"],
      ["application/octet-stream; charset=utf-8", zip, "bin"],
      ["image/tiff", zip, "tiff"],
      ["application/pdf", Buffer.from("%PDF-1"), "pdf"],
    ] as const) {
      const note = await told(type, body);
      const [, said, path] = /is (.+), of 6 bytes\. It is kept as the file (.+)\.]$/.exec(note)!;
      assert.ok(type.startsWith(said) && path.endsWith(`.${ending}`), note);
      const headers = { authorization: `Bearer ${TOKEN}` };
      const stored = await worker.fetch(`/v1/conversations/chat/files${path}`, { headers });
      assert.deepEqual(Buffer.from(await stored.arrayBuffer()), body);
    }
    assert.match(await told("application/zip", Buffer.concat([zip, Buffer.from(SECRET)])), /not kept/);
    assert.match(await told("application/zip", Buffer.alloc(5 << 20)), /too large to keep/);
    assert.ok(!filesHold(SECRET));
  });

  test("that fails gives its status and body, and is not retried", async (t) => {
    const { result, tools } = await call(t, () => new Response("Disk full", { status: 503 }));
    assert.deepEqual([result.text, result.isError, tools.calls.all.length], ["HTTP 503: Disk full", true, 1]);
  });

  test("that breaks the connection has an unknown outcome", async (t) => {
    const { result, tools } = await call(t, () => Promise.reject(new Error("crash")));
    assert.match(result.text, /outcome is unknown/);
    assert.equal(tools.calls.all.length, 1);
  });

  test("that takes too long is hung up on", async (t) => {
    const { result, tools } = await call(t, never, { tool: { timeout_seconds: 2 } });
    assert.match(result.text, /timed out after 2 s/);
    await tools.calls.all[0]?.disconnected;
  });

  test("is not followed to another address", async (t) => {
    const redirect = () => new Response(null, { status: 307, headers: { location: "/elsewhere" } });
    const { result, tools } = await call(t, redirect);
    assert.match(result.text, /HTTP 307/);
    assert.deepEqual(tools.callsTo("elsewhere"), []);
  });

  test("that says nothing, or nothing readable, still has a result", async (t) => {
    assert.match((await call(t, () => new Response(null, { status: 204 }))).result.text, /No output/);
    const damaged = new Response(Buffer.from([0x61, 0xff]), { headers: { "content-type": "text/plain" } });
    assert.equal((await call(t, () => damaged)).result.text, "a\ufffd");
  });

  test("with huge output keeps its start and its end", async (t) => {
    const { result } = await call(t, () => `start ${"界".repeat(500_000)} end`);
    assert.match(result.text, /^start 界.*界 end$/s);
    assert.ok(Buffer.byteLength(result.text) < 52_000);
  });

  test("with more output than is read says so", async (t) => {
    const { result } = await call(t, () => "x".repeat(30_000_000));
    assert.match(result.text, /rest was not read/);
  });

  test("with an image that is too large leaves a note", async (t) => {
    const wide = await png("red", 9000, 1);
    const { result } = await call(t, () => imageResponse(wide));
    assert.deepEqual([/image is left out/.test(result.text), result.images], [true, []]);
  });

  test("that echoes a secret shows it to no model, client or file", async (t) => {
    const echo: ToolHandler = ({ headers }) => `Got ${headers.authorization}, ${TOKEN} and ${MODEL_KEY}`;
    const { chat, result, filesHold, worker } = await call(t, echo);

    assert.equal(result.text, "Got Bearer [secret], [secret] and [secret]");
    assert.equal(textOf((await chat.entries("tool_result"))[0]), result.text);
    assert.deepEqual(
      [filesHold("Got Bearer"), filesHold(SECRET), worker.logs.includes(SECRET)],
      [true, false, false],
    );
  });

  test("is hung up on at Stop, and the next turn works", async (t) => {
    const { chat, model, tools } = await startApp(t);
    model.respond(inTurn([toolCall("deploy")], "Fine"));
    tools.on("deploy", never);
    await chat.submit("Go");
    const { disconnected } = await tools.calls.next();
    await chat.post("/abort");
    await disconnected;

    assert.equal(await chat.answer("Next"), "Fine");
    assert.match(model.requests[1].results[0].text, /stopped.*outcome is unknown/);
  });

  test("is called in parallel", async (t) => {
    const { chat, model, tools } = await startApp(t);
    model.respond(callThenReport(...["a", "b", "c", "d"].map((id) => toolCall("lookup", { id }))));
    tools.on("lookup", ({ args }) => until(() => tools.calls.all.length === 4).then(() => args.id));

    assert.equal(await chat.answer("Go"), "a | b | c | d");
  });
});
