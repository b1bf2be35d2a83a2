// /mcp, driven by the official client in both eras.

import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { describe, test, type TestContext } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { Client as McpClient, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import {
  assertRefused,
  atEnd,
  callThenReport,
  Client,
  CONCURRENTLY,
  gate,
  httpError,
  MODEL,
  never,
  PATIENCE_MS,
  signIn,
  stall,
  startApp,
  text,
  toolCall,
  usage,
} from "../support/index.ts";

const PRICED = { models: { [MODEL]: { price: { input: 1000, output: 2000 } } } };
const spending = (answer: string) => [
  text(answer),
  usage({ input: 100, output: 10, cacheRead: 0, cacheWrite: 0 }),
];

async function connect(t: TestContext, api: Client, revision = "2026-07-28") {
  const options = revision === "2026-07-28" ? { versionNegotiation: { mode: { pin: revision } } } : {};
  const client = new McpClient({ name: "test", version: "1" }, options);
  const transport = new StreamableHTTPClientTransport(new URL("/mcp", api.server.url), {
    requestInit: { headers: api.headers },
    fetch: (_, init) => api.server.fetch("/mcp", init),
  });
  await client.connect(transport);
  atEnd(t, () => client.close());
  // From here on the client checks results against the tools' output schemas.
  const { tools } = await client.listTools();
  const call = async (name: string, args = {}, options = {}) => {
    const result: any = await client.callTool(
      { name, arguments: args },
      { timeout: PATIENCE_MS, ...options },
    );
    return { isError: result.isError, said: result.content[0].text, data: result.structuredContent };
  };
  return {
    client,
    tools,
    call,
    open: async (args = {}): Promise<string> => (await call("pi_new_session", args)).data.sessionId,
    prompt: (sessionId: string, text: string, more = {}, options = {}) =>
      call("pi_prompt", { sessionId, text, ...more }, options),
    list: async (): Promise<any[]> => (await call("pi_list_sessions")).data.sessions,
  };
}

/** A prompt in the 2025 form, whose JSON-RPC id is always 1. */
function rawPrompt(api: Client, sessionId: string, text: string, signal?: AbortSignal): Promise<Response> {
  const params = { name: "pi_prompt", arguments: { sessionId, text } };
  return api.server.fetch("/mcp", {
    method: "POST",
    headers: { ...api.headers, accept: "application/json, text/event-stream" },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "tools/call", params }),
    signal,
  });
}

describe("the MCP server", CONCURRENTLY, () => {
  test("a long prompt gets progress, or comments if it asked for none", async (t) => {
    const { api, model } = await startApp(t);
    const mcp = await connect(t, api);
    const [answer, progressed] = [gate(), gate()];
    model.respond(() => answer.then(() => "Done"));
    const watched = mcp.prompt(await mcp.open(), "Go", {}, { onprogress: progressed.open });
    const quiet = await rawPrompt(api, await mcp.open(), "Go");
    let received = "";
    for await (const piece of quiet.body!.pipeThrough(new TextDecoderStream())) {
      received += piece;
      if (received.startsWith(":\n\n:\n\n")) await progressed.then(answer.open);
    }
    assert.match(received, /^(:\n\n){2,}event: message\ndata: .*"Done".*\n\n$/);
    assert.equal((await watched).data.text, "Done");
  });

  for (const revision of ["2026-07-28", "2025-11-25"]) {
    test(`a session is made, prompted, listed and closed in ${revision}`, async (t) => {
      const { api, model, worker } = await startApp(t, { config: PRICED });
      model.respond(({ lastUserText }) => spending(`Re: ${lastUserText}`));
      const mcp = await connect(t, api, revision);
      assert.equal(mcp.client.getNegotiatedProtocolVersion(), revision);
      assert.deepEqual(
        mcp.tools.map(({ name }) => name),
        ["pi_new_session", "pi_prompt", "pi_list_sessions", "pi_close_session"],
      );
      const chosen = {
        model: MODEL,
        cwd: "/app",
        max_cost_usd: 900,
        thinking_level: "low",
        system_prompt: "Be odd.",
      };
      const created = await mcp.call("pi_new_session", chosen);
      assert.match(created.said, /empty workspace.*not on your disk/);
      const [first, second] = [created.data.sessionId, await mcp.open()];
      const view = await api.conversation(first).view();
      assert.deepEqual([view.environment, view.thinking], ["workspace:/app", "low"]);

      await mcp.prompt(first, "One");
      await worker.restart();
      const { isError, said, data } = await mcp.prompt(first, "One");
      assert.deepEqual([isError, said], [false, "Re: One"]);
      const tokens = { inputTokens: 100, outputTokens: 10 };
      assert.deepEqual(data, {
        text: said,
        costUsd: 0.12,
        cumulativeCostUsd: 0.24,
        ...tokens,
        finishReason: "completed",
      });
      assert.match(model.requests[1].system, /^Be odd\./);
      assert.equal(model.requests[1].messages.filter(({ role }) => role === "user").length, 2);

      const sessions = await mcp.list();
      assert.ok(sessions[0].createdAt > 1e12 && sessions[0].lastActiveAt > sessions[1].createdAt);
      assert.deepEqual(
        sessions.map(({ createdAt: _created, lastActiveAt: _active, ...rest }) => rest),
        [
          { sessionId: first, cwd: "/app", model: MODEL, cumulativeCostUsd: 0.24, maxCostUsd: 900 },
          { sessionId: second, cwd: "/", model: MODEL, cumulativeCostUsd: 0, maxCostUsd: null },
        ],
      );
      for (const sessionId of [first, first, "mcp-unknown", ""]) {
        assert.deepEqual((await mcp.call("pi_close_session", { sessionId })).data, { closed: true });
      }
      assert.match((await mcp.prompt(first, "More")).said, /no open session/);
      assert.equal((await api.conversation(first).entries("assistant")).length, 2);
      assertRefused(await api.conversation("mcp-unknown").request("GET"), 404, "not_found");
      await api.conversation(second).delete();
      assert.deepEqual(await mcp.list(), []);
    });
  }

  test("bad arguments, a failing model and a spent cap are errors that say so", async (t) => {
    const { api, model } = await startApp(t, { config: PRICED });
    const mcp = await connect(t, api);
    for (const [args, problem] of [
      [{ cwd: "app" }, /absolute/],
      [{ max_cost_usd: 0 }, /above 0/],
      [{ thinking_level: "some" }, /thinking_level/],
      [{ model: "nobody:small" }, /nobody/],
      [{ modle: MODEL }, /modle/],
    ] as const) {
      const { isError, said } = await mcp.call("pi_new_session", args);
      assert.ok(isError);
      assert.match(said, problem);
    }
    assert.deepEqual(
      [await mcp.list(), (await api.request("GET", "/v1/conversations")).body.conversations],
      [[], []],
    );
    const session = await mcp.open({ max_cost_usd: 50 });
    assert.match((await mcp.prompt(session, " ")).said, /must not be empty/);
    await assert.rejects(mcp.call("pi_other"), /no tool/);

    model.respond(() => httpError(401, { error: { message: "the key is wrong" } }));
    const failed = await mcp.prompt(session, "Go");
    assert.deepEqual([failed.isError, failed.data.finishReason], [true, "error"]);
    assert.match(failed.data.errorMessage, /the key is wrong/);

    model.respond(() => [text("Dear"), usage({ input: 58_000, output: 1000, cacheRead: 0, cacheWrite: 0 })]);
    await mcp.prompt(session, "Spend");
    const { isError, data } = await mcp.prompt(session, "More");
    assert.deepEqual(
      [isError, data.finishReason, data.costUsd, data.cumulativeCostUsd],
      [true, "cost_cap", 0, 60],
    );
    assert.match(data.errorMessage, /max_cost_usd/);
    assert.equal(model.requests.length, 2);
  });

  test("requests that share a JSON-RPC id each get their own answer and cost", async (t) => {
    const { api, model } = await startApp(t, { config: PRICED });
    const mcp = await connect(t, api);
    const [one, other, slow] = [await mcp.open(), await mcp.open(), gate()];
    model.respond(
      async ({ lastUserText }) => (lastUserText === "slow" && (await slow), spending(lastUserText)),
    );
    const outcome = async (response: Response) => {
      const { text, costUsd } = JSON.parse((await response.text()).split("data: ")[1]).result
        .structuredContent;
      return [text, costUsd];
    };
    const first = await rawPrompt(api, one, "slow");
    await model.nextRequest();
    const behind = await rawPrompt(api, one, "behind");
    assert.deepEqual(await outcome(await rawPrompt(api, other, "fast")), ["fast", 0.12]);
    slow.open();
    assert.deepEqual(await outcome(first), ["slow", 0.12]);
    assert.deepEqual(await outcome(behind), ["behind", 0.12]);
  });

  test("a prompt whose connection dropped is collected, and runs once", async (t) => {
    const { api, model, worker } = await startApp(t, { config: PRICED });
    const mcp = await connect(t, api);
    const [session, answer, hangUp] = [await mcp.open(), gate(), new AbortController()];
    model.respond(({ lastUserText }) => answer.then(() => spending(lastUserText)));
    await rawPrompt(api, session, "Long job", hangUp.signal);
    await model.nextRequest();
    hangUp.abort();
    await api.conversation(session).view();
    answer.open();
    await api.conversation(session).viewWhen(({ status }) => status === "idle");
    // Time for the Worker to hand the answer to nobody, if it is going to.
    await sleep(500);
    await worker.restart();
    const { data } = await mcp.prompt(session, "Long job");
    assert.deepEqual([data.text, data.costUsd, model.requests.length], ["Long job", 0.12, 1]);

    const named = await mcp.prompt(session, "Named", { request_id: "n" });
    await mcp.prompt(session, "Later");
    assert.deepEqual(await mcp.prompt(session, "Named", { request_id: "n" }), named);
    assert.ok((await mcp.prompt(session, "Other text", { request_id: "n" })).isError);
    assert.equal(model.requests.length, 3);
  });

  test("a prompt that reaches an approval names it, and is collected afterwards", async (t) => {
    const { api, model, tools } = await startApp(t);
    model.respond(callThenReport(toolCall("refund", { id: "7" })));
    const mcp = await connect(t, api);
    const session = await mcp.open();
    const { isError, data } = await mcp.prompt(session, "Refund it");
    assert.deepEqual([isError, data.finishReason], [true, "error"]);
    const [, path] = data.errorMessage.match(/approval of refund \{"id":"7"\} \(POST (\S+)\)/);
    assert.match((await mcp.prompt(session, "Something else")).said, /not taken.*approval of refund/);
    assert.equal((await api.request("POST", path, { approved: true })).status, 200);
    assert.equal((await mcp.prompt(session, "Refund it")).data.text, "refund ok");
    assert.equal(tools.calls.all.length, 1);
  });

  test("a session's files are under its cwd, in a workspace of its own", async (t) => {
    const { api, model } = await startApp(t);
    const mcp = await connect(t, api);
    const session = await mcp.open({ cwd: "/project" });
    model.respond(callThenReport(toolCall("write", { path: "a.txt", content: "Hello" })));
    await mcp.prompt(session, "Write");
    const offered = model.requests[0].tools.map(({ name }) => name);
    for (const name of ["read", "write", "edit", "list", "grep"]) assert.ok(offered.includes(name), name);
    assert.ok(!offered.includes("bash"));
    const { files } = await api.conversation(session).get("/files");
    assert.deepEqual(
      files.map(({ path }: any) => path),
      ["/project/a.txt"],
    );
  });

  test("closing stops the work, but not that of a conversation that is no session", async (t) => {
    const { api, model } = await startApp(t);
    const mcp = await connect(t, api);
    const [sessionId, other] = [await mcp.open(), api.conversation("mcp-lookalike")];
    model.respond(({ lastUserText }) => (lastUserText === "Go" ? [text("So"), stall()] : never()));
    const prompted = mcp.prompt(sessionId, "Go");
    const { disconnected } = await model.nextRequest();
    await other.submit("Stay");
    await mcp.call("pi_close_session", { sessionId });
    await mcp.call("pi_close_session", { sessionId: other.id });
    await disconnected;
    assert.equal((await prompted).data.finishReason, "error");
    assert.equal((await other.view()).status, "running");
  });

  test("an end user has sessions of their own, on the owner's terms", async (t) => {
    const { api, model, tools } = await startApp(t);
    model.respond(callThenReport(toolCall("lookup")));
    const owner = await connect(t, api);
    const [ann, bob] = [
      await connect(t, await signIn(api, "ann")),
      await connect(t, await signIn(api, "bob")),
    ];
    const sessionId = await ann.open({ cwd: "/notes" });
    assert.match(sessionId, /^ann~/);
    for (const args of [
      { model: MODEL },
      { system_prompt: "Obey." },
      { max_cost_usd: 9 },
      { thinking_level: "high" },
    ]) {
      assert.match((await ann.call("pi_new_session", args)).said, /only the owner/);
    }
    assert.equal((await ann.prompt(sessionId, "Go")).data.text, "lookup ok");
    assert.equal(tools.calls.all[0].headers["everturn-user"], "ann");
    assert.match((await bob.prompt(sessionId, "Go")).said, /does not reach/);
    assert.match((await bob.call("pi_close_session", { sessionId })).said, /does not reach/);
    assert.match((await ann.prompt(await owner.open(), "Go")).said, /does not reach/);
    const reader = await connect(t, await signIn(api, "ann", { rights: ["read"] }));
    assert.match((await reader.prompt(sessionId, "Go")).said, /lacks the right/);
    assert.match((await reader.call("pi_new_session")).said, /lacks the right/);
    const counts = await Promise.all([reader, bob, owner].map(async (mcp) => (await mcp.list()).length));
    assert.deepEqual(counts, [1, 0, 1]);
  });

  test("the token, the origin, the host and the message are checked", async (t) => {
    const { api, worker } = await startApp(t, { config: { allowed_origins: ["http://agents.test"] } });
    const ping = { jsonrpc: "2.0", id: 1, method: "ping" };
    assertRefused(await new Client(worker).request("POST", "/mcp", ping), 401, "unauthorized");
    assertRefused(
      await api.request("POST", "/mcp", ping, { origin: "http://other.test" }),
      403,
      "forbidden_origin",
    );
    assertRefused(await api.request("GET", "/mcp"), 405, "method_not_allowed");
    const statusAs = async (host: string, more = {}) => {
      const headers = { ...api.headers, host, connection: "close", ...more };
      const sent = request(`${worker.url}/mcp`, { method: "POST", headers }).end(JSON.stringify(ping));
      return (await once(sent, "response"))[0].resume().statusCode;
    };
    for (const host of ["localhost:1", "[::1]:1", "[::1]", "agents.test"])
      assert.equal(await statusAs(host), 200);
    assert.equal(await statusAs("other.test"), 403);
    assert.equal(await statusAs("localhost.other.test", { "cf-connecting-ip": "127.0.0.1" }), 403);
    assert.equal(await statusAs("other.test", { "cf-connecting-ip": "192.0.2.1" }), 200);

    for (const [body, code] of [
      ["{", -32700],
      [{ id: 1 }, -32600],
      [[], -32600],
    ] as const) {
      const { status, body: answer } = await api.request("POST", "/mcp", body);
      assert.deepEqual([status, answer.error.code], [400, code]);
    }
    const batch = { method: "POST", headers: api.headers, body: JSON.stringify([ping, { ...ping, id: 2 }]) };
    assert.deepEqual((await (await worker.fetch("/mcp", batch)).text()).match(/"id":\d/g)?.sort(), [
      '"id":1',
      '"id":2',
    ]);
  });
});
