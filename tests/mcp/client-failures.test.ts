// An agent whose MCP servers hang, die, forget it or change.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { callThenReport, CONCURRENTLY, never, toolCall, until } from "../support/index.ts";
import { type Received, said, startMcp, startWith, tool } from "./support/mcp-server.ts";

const isCall = ({ method }: Received) => method === "tools/call";
const count = (requests: Received[], wanted: string) =>
  requests.filter(({ method }) => method === wanted).length;

describe("when MCP servers fail", CONCURRENTLY, () => {
  test("a wake has all tools, with one server healthy, one hanging and one that lost its session", async (t) => {
    const [healthy, hanging, forgetful] = await Promise.all(
      ([2026, 2025, 2025] as const).map((era) => startMcp(t, era, [tool("go")])),
    );
    const { api, chat, model, offered, worker } = await startWith(t, {
      healthy: { url: healthy.url },
      hanging: { url: hanging.url, refresh_seconds: 1 },
      forgetful: { url: forgetful.url },
    });
    model.respond(callThenReport(toolCall("healthy__go"), toolCall("forgetful__go")));
    await chat.answer("Go");
    hanging.intercept = never;
    const before = hanging.requests.all.length;
    await worker.restart();
    await until(async () => {
      assert.equal(await chat.answer("Again"), "go ok | go ok");
      return hanging.requests.all.length > before;
    });
    assert.deepEqual(offered(), ["forgetful__go", "hanging__go", "healthy__go"]);

    const handshakes = count(forgetful.requests.all, "initialize");
    forgetful.forgetSessions();
    let runs = 0;
    forgetful.call = () => said(`run ${++runs}`);
    assert.equal(await chat.answer("Again"), "go ok | run 1");
    assert.equal(await chat.answer("Again"), "go ok | run 2");
    assert.equal(count(forgetful.requests.all, "initialize"), handshakes + 1);

    await api.conversation("other").answer("Go");
    const [mine, theirs] = forgetful.calls().slice(-2);
    assert.notEqual(mine.headers["mcp-session-id"], theirs.headers["mcp-session-id"]);
    assert.equal(count(healthy.requests.all, "tools/list"), 1);

    forgetful.intercept = (request) => (isCall(request) ? new Response(null, { status: 404 }) : undefined);
    const calls = forgetful.calls().length;
    assert.match(await chat.answer("Again"), /HTTP 404/);
    assert.equal(forgetful.calls().length, calls + 2);
  });

  test("a session is closed once it is idle, after a restart too, and when its conversation is deleted", async (t) => {
    const mcp = await startMcp(t, 2025, [tool("go")]);
    const brief = { url: mcp.url, session_seconds: 1, timeout_seconds: 5 };
    const { api, chat, model, worker } = await startWith(t, { brief, long: { url: mcp.url } });
    const useSession = async (conversation: typeof chat, server: string) => {
      model.respond(callThenReport(toolCall(`${server}__go`)));
      assert.equal(await conversation.answer("Go"), "go ok");
      return mcp.calls().at(-1)!.headers["mcp-session-id"];
    };
    const isClosed = (id: string) =>
      mcp.requests.all.some(({ verb, headers }) => verb === "DELETE" && headers["mcp-session-id"] === id);

    const [kept, first] = [
      await useSession(api.conversation("other"), "long"),
      await useSession(chat, "brief"),
    ];
    await until(() => isClosed(first));
    const second = await useSession(chat, "brief");
    await worker.restart();
    await until(() => isClosed(second));
    assert.ok(second !== first && !isClosed(kept));
    await api.conversation("other").delete();
    await until(() => isClosed(kept));
    await until(async () => (await chat.get("/tasks")).tasks.length === 0);
  });

  test("a call to a server that has moved to another revision is sent again", async (t) => {
    const [old, current] = await Promise.all(
      ([2025, 2026] as const).map((era) => startMcp(t, era, [tool("go")])),
    );
    const { chat, model, status } = await startWith(t, { s: { url: old.url } });
    model.respond(callThenReport(toolCall("s__go")));
    await chat.answer("Go");
    old.intercept = ({ verb, headers: { "content-length": _length, ...headers }, ...message }) =>
      fetch(current.url, { method: verb, headers, body: verb === "POST" ? JSON.stringify(message) : null });
    let runs = 0;
    current.call = () => said(`run ${++runs}`);

    assert.equal(await chat.answer("Again"), "run 1");
    assert.equal((await status("s")).transport, "stateless");
  });

  test("servers that never worked block no chat, and are used once they do", async (t) => {
    const [hanging, broken, locked] = await Promise.all([1, 2, 3].map(() => startMcp(t, 2026, [tool("go")])));
    hanging.intercept = never;
    broken.intercept = () => new Response("Down for repairs", { status: 503 });
    locked.intercept = () => new Response(null, { status: 401 });
    const { chat, model, offered, status } = await startWith(t, {
      hanging: { url: hanging.url, startup_seconds: 1 },
      broken: { url: broken.url, reconnect_seconds: 1 },
      locked: { url: locked.url, reconnect_seconds: 3600 },
    });
    model.respond(() => "Hi");
    assert.equal(await chat.answer("Hello"), "Hi");
    assert.deepEqual([offered(), (await status("hanging")).tools], [[], []]);
    const failing = await status("broken");
    assert.deepEqual([failing.state, failing.errors[0].message], ["failing", "HTTP 503: Down for repairs"]);
    assert.match((await status("locked")).errors[0].message, /token in `headers`, or else OAuth/);

    broken.intercept = undefined;
    await until(async () => (await chat.answer("Hello"), offered().includes("broken__go")));
    assert.equal((await status("broken")).state, "ready");
    assert.equal(locked.requests.all.length, 1);
  });

  test("a catalogue is refreshed when it is old or when the owner asks, and kept while its server is down", async (t) => {
    const mcp = await startMcp(t, 2025, [tool("old")]);
    const { api, chat, model, offered } = await startWith(t, { s: { url: mcp.url, refresh_seconds: 1 } });
    model.respond(() => "Hi");
    await chat.answer("Hello");
    mcp.tools = [tool("new")];
    await until(async () => (await chat.answer("Hello"), offered().join() === "s__new"));
    const refresh = async () => (await api.request("POST", "/v1/mcp/s/refresh")).body;
    mcp.tools = [tool("newer")];
    assert.deepEqual((await refresh()).tools, ["newer"]);
    mcp.intercept = ({ method, id }) =>
      method === "tools/list"
        ? Response.json({ jsonrpc: "2.0", id, result: { tools: Array(5001).fill(tool("same")) } })
        : undefined;
    const { state, tools, errors } = await refresh();
    assert.deepEqual([state, tools], ["failing", ["newer"]]);
    assert.match(errors[0].message, /over 5000/);
  });

  test("a call past its deadline is cancelled and reported", async (t) => {
    const mcp = await startMcp(t, 2025, [tool("slow")]);
    const { api, chat, model, status } = await startWith(t, { s: { url: mcp.url, timeout_seconds: 4 } });
    await until(async () => (await api.request("POST", "/v1/mcp/s/refresh")).body.state === "ready");
    mcp.call = never;
    model.respond(callThenReport(toolCall("s__slow")));
    // On a busy machine the deadline can pass during the handshake.
    const answer = await until(async () => (await chat.answer("Go")).match(/.*outcome is unknown.*/)?.[0]);
    assert.match(answer, /no answer in 4 s/);
    await mcp.requests.next(({ params }) => mcp.calls().some(({ id }) => id === params?.requestId));
    const reported = ({ message }: any) => message === "slow: it gave no answer in 4 s";
    await until(async () => (await status("s")).errors.some(reported));
  });

  test("Stop cancels a call, and a broken answer is not sent again", async (t) => {
    const mcp = await startMcp(t, 2025, [tool("go")]);
    const { chat, model } = await startWith(t, { s: { url: mcp.url } });
    mcp.call = never;
    model.respond(callThenReport(toolCall("s__go")));
    await chat.submit("Go");
    await mcp.requests.next(isCall);
    await chat.post("/abort");
    await mcp.requests.next(({ method }) => method === "notifications/cancelled");

    model.respond((request) =>
      request.messages.at(-1)!.role === "tool" ? request.results.at(-1)!.text : [toolCall("s__go")],
    );
    for (const [body, problem] of [
      ["data: {\n\n", /no answer/],
      ["<html>", /no answer/],
      [`data: ${"x".repeat(9 << 20)}`, /over 6 MiB/],
    ] as const) {
      mcp.intercept = (request) => (isCall(request) ? new Response(body) : undefined);
      const answer = await chat.answer("Again");
      assert.match(answer, problem);
      assert.match(answer, /outcome is unknown/);
    }
    assert.equal(mcp.calls().length, 4);
  });

  test("after kill -9 only replay-safe calls are sent again", async (t) => {
    const mcp = await startMcp(t, 2026, [
      tool("read", { annotations: { readOnlyHint: true } }),
      tool("write"),
    ]);
    const { url } = mcp;
    const { chat, model, worker } = await startWith(t, {
      plain: { url },
      trusted: { url, trust_annotations: true },
      listed: { url, replay_safe: ["write"] },
    });
    const names = ["plain__read", "trusted__read", "trusted__write", "listed__write"];
    model.respond(callThenReport(...names.map((name) => toolCall(name))));
    mcp.call = never;
    const submission = await chat.submit("Go");
    await until(() => mcp.calls().length === 4);
    await worker.kill();
    mcp.call = () => said("again");
    await worker.restart();
    const results = (await chat.wait(submission)).text.split(" | ");
    assert.deepEqual(
      results.map((text: string) => text.match(/again|interrupted/)?.[0]),
      ["interrupted", "again", "interrupted", "again"],
    );
    const keys = mcp.calls().map(({ params }) => params._meta["everturn/idempotencyKey"]);
    assert.deepEqual([keys.length, new Set(keys).size], [6, 4]);
  });
});
