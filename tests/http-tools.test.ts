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
    assert.equal((await call(t, () => new Response(Buffer.from([0x61, 0xff])))).result.text, "a\ufffd");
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
