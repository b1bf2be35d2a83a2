// An agent uses MCP servers: their transports, tools and results.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { z } from "zod";
import { assertRefused, callThenReport, CONCURRENTLY, inTurn, signIn, toolCall } from "../support/index.ts";
import { said, startMcp, startWith, tool } from "./support/mcp-server.ts";
import { startEverything } from "./support/programs.ts";

const READS = { annotations: { readOnlyHint: true } };

describe("an agent with MCP servers", CONCURRENTLY, () => {
  for (const [argument, transport] of [
    ["streamableHttp", "streamable_http"],
    ["sse", "sse"],
  ] as const) {
    test(`uses the reference server over ${transport}`, async (t) => {
      const { chat, model, status } = await startWith(t, {
        all: { url: await startEverything(t, argument) },
      });
      model.respond(
        callThenReport(
          toolCall("all__echo", { message: "héllo" }),
          toolCall("all__get-sum", { a: 2, b: 3 }),
          toolCall("all__get-tiny-image"),
          toolCall("all__get-structured-content", { location: "Chicago" }),
          toolCall("all__get-resource-links", { count: 1 }),
          toolCall("all__get-resource-reference"),
          toolCall("all__trigger-long-running-operation", { duration: 0.2, steps: 2 }),
        ),
      );
      await chat.answer("Go");
      const { results } = model.requests[1];
      const expected = [
        /Echo: héllo/,
        /is 5/,
        /image/,
        /"temperature"/,
        /\(demo:\/\//,
        /\[demo:.*\]\nResource/,
        /completed/,
      ];
      expected.forEach((pattern, index) => assert.match(results[index].text, pattern));
      assert.equal(results[2].images[0].mediaType, "image/png");
      assert.ok(results.every(({ isError }) => !isError));
      const state = await status("all");
      assert.deepEqual([state.state, state.transport, state.errors], ["ready", transport, []]);
      assert.match(
        state.warnings.join(),
        /^left out "simulate-research-query": it runs only as a task[^"]*$/,
      );
    });
  }

  for (const era of [2025, 2026] as const) {
    test(`tells a server of ${era} who calls, and shows nobody its secret`, async (t) => {
      const KEY = "server-key-for-tests";
      const mcp = await startMcp(t, era, [
        tool("find", { description: `Uses ${KEY}` }),
        tool("fail"),
        tool("crash"),
      ]);
      const server = { url: mcp.url, headers: { Authorization: "Bearer ${KEY}" } };
      const { api, model, status, filesHold, worker } = await startWith(t, { s: server }, { vars: { KEY } });
      mcp.call = (name) => {
        if (name === "crash") throw new Error(`${KEY} broke it`);
        return name === "fail"
          ? { ...said(`No ${KEY}`), isError: true }
          : { ...said("Found 1"), structuredContent: { ids: [7] } };
      };
      model.respond(callThenReport(toolCall("s__find"), toolCall("s__fail"), toolCall("s__crash")));
      await (await signIn(api, "zoë")).conversation("zoë~1").answer("Go");

      const [found, failed, crashed] = model.requests[1].results;
      assert.deepEqual(
        [found.text, failed.text, failed.isError],
        ['Found 1\n{"ids":[7]}', "No [secret]", true],
      );
      assert.match(crashed.text, /server s failed: \[secret\] broke it/);
      const { headers, params } = mcp.calls()[0];
      assert.deepEqual(
        [headers.authorization, headers["everturn-user"], headers["everturn-conversation"]],
        [`Bearer ${KEY}`, "zo%C3%AB", "zo%C3%AB~1"],
      );
      assert.deepEqual(
        [params._meta["everturn/user"], params._meta["everturn/conversation"]],
        ["zoë", "zoë~1"],
      );
      assert.equal(new Set(mcp.calls().map(({ headers }) => headers["mcp-session-id"])).size, 1);
      const state = await status("s");
      assert.equal(state.protocol_version, era === 2026 ? "2026-07-28" : "2025-11-25");
      const shown = JSON.stringify([state, model.requests.map(({ body }) => body), worker.logs]);
      assert.ok(!shown.includes(KEY) && !filesHold(KEY));
    });
  }

  test("any name and any schema leave model requests valid", async (t) => {
    const withProperties = (name: string, properties: object, more = {}) =>
      tool(name, { inputSchema: { type: "object", properties, ...more } });
    const deep = Array.from({ length: 50 }).reduce(
      (inner) => ({ type: "object", properties: { inner } }),
      {},
    );
    const names = ["a.b", "a_b", "a/b", "日本", `${"x".repeat(90)}1`, `${"x".repeat(90)}2`];
    const tools = [
      ...names.map((name) => tool(name, { description: name })),
      tool("a_b"),
      { name: "bare" },
      { inputSchema: {} },
      null,
      tool("text", { inputSchema: "nonsense", description: 7 }),
      tool("union", { inputSchema: { anyOf: [{ properties: { a: { type: "string" } } }, 5] } }),
      withProperties("types", {
        a: { type: "int" },
        b: { type: ["string", "string"] },
        c: "string",
        d: { type: "array" },
      }),
      withProperties(
        "drafts",
        { a: { required: true, exclusiveMinimum: true }, b: { items: [{ type: "string" }] } },
        { required: ["a", "a"], $id: "#x" },
      ),
      withProperties(
        "refs",
        { a: { $ref: "#/$defs/gone" }, b: { $ref: "#/$defs/loop" }, c: { $ref: 3 } },
        { $defs: { loop: { items: { $ref: "#/$defs/loop" } } } },
      ),
      withProperties("bounds", {
        a: { minLength: -1, multipleOf: 0, enum: "x", anyOf: [], description: {} },
      }),
      withProperties("deep", { deep }),
      withProperties("huge", { a: { description: "x".repeat(70_000) } }),
      withProperties("keys", { "$filter[0]": { type: "string" } }, { required: ["$filter[0]"] }),
    ];
    const mcp = await startMcp(t, 2025, []);
    mcp.intercept = ({ method, id }) =>
      method === "tools/list" ? Response.json({ jsonrpc: "2.0", id, result: { tools } }) : undefined;
    const { api, model, status, offered, redeploy } = await startWith(t, {});
    const providers = {
      claude: { api: "anthropic", base_url: model.baseUrl("anthropic"), api_key: "${MODEL_KEY}" },
      chat: { api: "openai-chat", base_url: model.baseUrl("chat"), api_key: "${MODEL_KEY}" },
      responses: { api: "openai-responses", base_url: model.baseUrl("responses"), api_key: "${MODEL_KEY}" },
    };
    await redeploy({
      config: {
        providers,
        model: "chat:gpt-4.1",
        mcp: { s: { url: mcp.url, startup_seconds: 60, replay_safe: ["typo"] } },
      },
    });
    mcp.call = (name, args) => said(name === "keys" ? JSON.stringify(args) : name);
    model.respond((request) => {
      const keys = request.tools.find(({ name }) => name === "s__keys")!;
      const [key] = keys.schema.required as string[];
      assert.match(key, /^[\w.-]{1,64}$/);
      const odd = names.map((name) =>
        toolCall(request.tools.find(({ description }) => description === name)!.name),
      );
      return callThenReport(...odd, toolCall("s__keys", { [key]: "v" }))(request);
    });
    for (const name of ["claude:claude-sonnet-5-6", "chat:gpt-4.1", "responses:gpt-5.6"]) {
      const chat = api.conversation(name);
      await chat.configure({ model: name });
      assert.equal(await chat.answer("Go"), [...names, '{"$filter[0]":"v"}'].join(" | "));
      assert.equal(offered().length, 15);
    }
    assert.match((await status("s")).warnings.join("\n"), /"huge".*over[^]*no name[^]*names "typo"/);
  });

  test("what zod writes reaches the model, and is held against its calls", async (t) => {
    const byId = z.object({ id: z.uuid() }).meta({ id: "ById" });
    const byOwner = z
      .object({ owner: z.email(), since: z.iso.datetime().optional() })
      .meta({ id: "ByOwner" });
    const inputSchema = { ...z.toJSONSchema(z.union([byId, byOwner])), type: "object" };
    const mcp = await startMcp(t, 2026, [tool("find", { inputSchema })]);
    const { chat, model } = await startWith(t, { s: { url: mcp.url } });
    const calls = [{ owner: "a@example.com", since: "2027-01-05T10:00:00Z" }, { id: "7" }];
    model.respond(callThenReport(...calls.map((args) => toolCall("s__find", args))));

    assert.match(await chat.answer("Go"), /^find ok \| .*arguments\.id: '7' does not match pattern/);
    const { schema } = model.requests[0].tools.find(({ name }) => name === "s__find")!;
    assert.deepEqual(Object.keys(schema.properties!), ["id", "owner", "since"]);
    assert.match(`${schema.description}`, /- id\n- owner, since\?/);
    assert.equal(mcp.calls().length, 1);
  });

  test("500 tools add under 2 KB to the first request, and one is found and called", async (t) => {
    const parameters = {
      type: "object",
      properties: { id: { type: "string", description: "Which record" } },
    };
    const many = Array.from({ length: 499 }, (_, n) =>
      tool(`record_${n}`, { description: `Reads table ${n}`, inputSchema: parameters }),
    );
    const big = await startMcp(t, 2026, [
      ...many,
      tool("forecast", { description: "The weather for tomorrow" }),
    ]);
    const small = await startMcp(t, 2026, [tool("one")]);
    const { api, chat, model, offered, redeploy } = await startWith(t, {});
    model.respond(() => "Hi");
    await api.conversation("none").answer("Go");
    const servers = (more = {}) => ({
      config: { mcp: { big: { url: big.url, startup_seconds: 60 }, ...more } },
    });
    await redeploy(servers());
    model.respond(
      inTurn([toolCall("tool_search", { query: "weather" })], [toolCall("big__forecast")], callThenReport()),
    );
    assert.equal(await chat.answer("Go"), "forecast ok");
    assert.ok(model.requests[1].rawBody.length - model.requests[0].rawBody.length < 2048);
    assert.match(model.requests[1].system, /tool_search.*MCP servers: big/);
    assert.deepEqual(offered(), ["big__forecast"]);

    const exposed = (exposure: string) => ({ url: small.url, startup_seconds: 60, exposure });
    await redeploy(servers({ a: exposed("auto"), b: exposed("direct"), c: exposed("scripts_only") }));
    model.respond(() => "Hi");
    await api.conversation("chosen").answer("Go");
    assert.deepEqual(offered(), ["b__one"]);
  });

  test("a tool waits for approval if the configuration says so", async (t) => {
    const mcp = await startMcp(t, 2026, [tool("close.issue"), tool("find")]);
    const { chat, model, offered } = await startWith(t, { s: { url: mcp.url, approval: ["close.issue"] } });
    model.respond((request) => callThenReport(...offered().map((name) => toolCall(name)))(request));
    const submission = await chat.ask("Go");
    await mcp.requests.next(({ method }) => method === "tools/call");
    const { approvals } = await chat.view();
    assert.deepEqual(
      [submission.status, approvals.length, mcp.calls().map(({ params }) => params.name)],
      ["waiting", 1, ["find"]],
    );
    await chat.post(`/approvals/${approvals[0].id}`, { approved: true });
    assert.equal((await chat.wait(submission)).text, "close.issue ok | find ok");
  });

  test("every tool waits for approval while the list names one that the server lacks", async (t) => {
    const mcp = await startMcp(t, 2026, [tool("close_issue")]);
    const { chat, model } = await startWith(t, { s: { url: mcp.url, approval: ["s__close_issue"] } });
    model.respond(callThenReport(toolCall("s__close_issue")));

    assert.deepEqual([(await chat.ask("Go")).status, mcp.calls()], ["waiting", []]);
  });

  test("the owner narrows a conversation's servers, and its forks and sub-agents get no more", async (t) => {
    const mcp = await startMcp(t, 2026, [tool("read", READS), tool("write"), tool("drop")]);
    const { url } = mcp;
    const { api, model, offered } = await startWith(
      t,
      { a: { url, tools: ["read", "write"] }, b: { url, enabled: false }, c: { url, read_only: true } },
      { config: { extensions: ["subagent"], agents: { helper: { description: "Helps", extensions: [] } } } },
    );
    const ann = await signIn(api, "ann");
    const [hers, owned] = [ann.conversation("ann~1"), api.conversation("ann~1")];
    const offeredIn = async (chat: typeof hers) => (
      model.respond(() => "Hi"),
      await chat.answer("Hello"),
      offered()
    );
    assert.deepEqual(await offeredIn(hers), ["a__read", "a__write", "c__read"]);

    assertRefused(await hers.request("PUT", "/mcp/b", { enabled: true }), 403, "forbidden");
    assertRefused(await ann.request("GET", "/v1/mcp"), 403, "forbidden");
    assertRefused(await ann.request("POST", "/v1/mcp/a/refresh"), 403, "forbidden");
    assertRefused(await owned.request("PUT", "/mcp/other", { enabled: true }), 404, "not_found", /"other"/);
    assertRefused(await owned.request("PUT", "/mcp/a", { url }), 400, "invalid", /url/);
    await owned.put("/mcp/a", { read_only: true });
    await owned.put("/mcp/b", { enabled: true, tools: ["drop"] });
    await owned.put("/mcp/c", { tools: ["write"] });
    assert.deepEqual(Object.keys((await owned.get("/mcp")).servers), ["a", "b", "c"]);
    const narrowed = ["a__read", "b__drop"];
    assert.deepEqual(await offeredIn(hers), narrowed);
    assert.deepEqual(await offeredIn(await hers.fork("ann~2", { at: 1 })), narrowed);

    model.respond((request) =>
      callThenReport(
        request.lastUserText === "Inner"
          ? toolCall("a__write")
          : toolCall("subagent", { task: "Inner", agent: "helper" }),
      )(request),
    );
    assert.match(await hers.answer("Outer"), /no tool named "a__write"/);
    const inner = model.requests.find(({ lastUserText }) => lastUserText === "Inner")!;
    assert.deepEqual(
      inner.tools.map(({ name }) => name).filter((name) => name.includes("__")),
      narrowed,
    );
    assert.deepEqual(mcp.calls(), []);

    await api.conversation("ann~2").put("/mcp/b", { enabled: false });
    assert.deepEqual(await offeredIn(await hers.fork("ann~2", { at: 1 })), ["a__read"]);
    await owned.put("/mcp/a", {});
    assert.deepEqual(await offeredIn(hers), ["a__read", "a__write", "b__drop"]);
  });

  test("a mistake in the configuration is named", async (t) => {
    const { chat, redeploy, tools } = await startWith(t, {});
    const url = tools.url("mcp");
    for (const [mcp, problem] of [
      [{ s: {} }, /mcp\.s\.url/],
      [{ a__b: { url } }, /mcp\.a__b: a server's name/],
      [{ s: { url, approval: "yes" } }, /mcp\.s\.approval: expected true, false or a list/],
      [{ s: { url, headers: { key: "${ABSENT}" } } }, /ABSENT/],
    ] as const) {
      await redeploy({ config: { mcp } });
      assertRefused(await chat.request("POST", "/messages", { content: "Hi" }), 500, "bad_config", problem);
    }
  });
});
