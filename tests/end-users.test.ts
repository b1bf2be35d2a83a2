// What an end user's token can and cannot do.

import assert from "node:assert/strict";
import { once } from "node:events";
import { describe, test } from "node:test";
import {
  assertRefused,
  callThenReport,
  Client,
  CONCURRENTLY,
  MODEL,
  signIn,
  startApp,
  text,
  toolCall,
  until,
  usage,
} from "./support/index.ts";

const SECRET_PROMPT = "The password is swordfish.";
/** A response that costs one dollar. */
const PRICED = { models: { [MODEL]: { price: { input: 0, output: 1000 } } } };
const aDollar = () => [text("Sure"), usage({ output: 1000 })];

describe("an end user", CONCURRENTLY, () => {
  test("talks in their own conversations, under a name that only the token sets", async (t) => {
    const { api, model, tools } = await startApp(t);
    model.respond(callThenReport(toolCall("lookup")));
    const user = await signIn(api, "ü1@example.com");
    const { body: me } = await user.request("GET", "/v1/me");
    assert.deepEqual([me.owner, me.prefix, me.rights], [false, "ü1@example.com~", ["read", "write"]]);

    const chat = user.conversation(`${me.prefix}default`);
    await chat.answer("Hello", { author: "owner" });
    assert.equal((await chat.entries("user"))[0].author, "ü1@example.com");
    assert.equal(decodeURIComponent(String(tools.calls.all[0].headers["everturn-user"])), "ü1@example.com");
    for (const id of ["default", "ü1@example.com", "ü1@example.co~x", "u2~ü1@example.com~x"]) {
      assertRefused(
        await user.conversation(id).request("POST", "/messages", { content: "Hi" }),
        403,
        "forbidden",
      );
    }
  });

  test("is never shown the system prompt", async (t) => {
    const { api, model } = await startApp(t, {
      config: { instructions: SECRET_PROMPT, extensions: ["subagent"] },
    });
    model.respond(({ lastUserText, results }) =>
      lastUserText.includes("Delegate") && results.length === 0
        ? [toolCall("subagent", { task: "Work" })]
        : "Done",
    );
    const chat = (await signIn(api, "u1")).conversation("u1~a");
    const [socket, stream, owners] = [
      await chat.socket(),
      await chat.stream(),
      await api.conversation("u1~a").socket(),
    ];
    await chat.answer("Delegate");
    await api.conversation("u1~a").configure({ instructions: `${SECRET_PROMPT} Again.` });
    await Promise.all([socket, stream, owners].map((watcher) => watcher.nextOf("settings")));
    const fork = await chat.post("/fork", { id: "u1~b" });
    const late = await chat.socket();
    await late.nextOf("snapshot");

    const seen = [
      socket.all,
      stream.all,
      late.all,
      fork,
      await chat.view(),
      await chat.entries(),
      await chat.tasks(),
    ];
    seen.push(
      await chat.get("/children/1"),
      await chat.get("/children/1/entries"),
      await chat.configure({ title: "Mine" }),
    );
    await Promise.all([socket, stream, owners].map((watcher) => watcher.nextOf("settings")));
    assert.doesNotMatch(JSON.stringify(seen), /swordfish/);
    assert.equal(JSON.stringify(owners.all).match(/swordfish/g)?.length, 6);
    assert.equal(
      socket.all.filter(({ type }) => type === "child").length,
      owners.all.filter(({ type }) => type === "child").length,
    );
  });

  test("cannot change settings, directly or through a fork", async (t) => {
    const { api } = await startApp(t);
    const chat = (await signIn(api, "u1")).conversation("u1~a");
    await chat.answer("Before");
    await chat.answer("Still before");
    await api.conversation("u1~a").configure({ tools: ["lookup"], max_turns: 3 });
    const changes = {
      instructions: "x",
      model: MODEL,
      tools: null,
      extensions: [],
      project: "p",
      max_cost_usd: 9,
      max_turns: 99,
      budgets: [],
      thinking: "max",
      environment: "e",
    };
    for (const [name, value] of Object.entries(changes)) {
      assertRefused(await chat.request("PUT", "", { [name]: value }), 403, "forbidden", new RegExp(name));
      assertRefused(await chat.request("POST", "/fork", { id: "u1~b", [name]: value }), 403, "forbidden");
    }
    assertRefused(await chat.request("POST", "/fork", { id: "u2~b" }), 403, "forbidden");
    for (const action of ["/pause", "/resume", "/compact"])
      assertRefused(await chat.request("POST", action), 403, "forbidden");

    const early = await chat.post("/fork", { id: "u1~b", at: 1, title: "Early" });
    assert.deepEqual([early.tools, early.max_turns, early.title], [["lookup"], 3, "Early"]);
    assert.equal((await api.conversation("u1~a").post("/fork", { id: "c", at: 1 })).tools, undefined);
  });

  test("with a token for one conversation reaches no other, and cannot delete it", async (t) => {
    const { api } = await startApp(t);
    const user = await signIn(api, "u1", { conversation: "ticket" });
    await user.conversation("ticket").answer("Hello");
    assertRefused(await user.conversation("u1~a").request("GET"), 403, "forbidden");
    assertRefused(
      await user.conversation("ticket").request("POST", "/fork", { id: "u1~a" }),
      403,
      "forbidden",
    );
    assertRefused(await user.conversation("ticket").request("DELETE"), 403, "forbidden");
  });

  test("who may only read creates nothing and is not listened to", async (t) => {
    const { api, model } = await startApp(t);
    const chat = (await signIn(api, "u1", { rights: ["read"] })).conversation("u1~a");
    await assert.rejects(chat.socket(), /404/);
    await api.conversation("u1~a").configure({});
    const socket = await chat.socket();
    for (const frame of [{ type: "submit", content: "Hi" }, { type: "abort" }]) {
      socket.send(frame);
      assert.equal((await socket.nextOf("error")).error.code, "forbidden");
    }
    assertRefused(await chat.request("POST", "/messages", { content: "Hi" }), 403, "forbidden", /write/);
    assert.equal(model.requests.length, 0);
  });

  test("approves only with that right, and who decided is stored", async (t) => {
    const { api, model, tools, filesHold } = await startApp(t);
    model.respond(callThenReport(toolCall("refund")));
    const chat = (await signIn(api, "u1")).conversation("u1~a");
    const submission = await chat.ask("Refund me");
    const path = `/approvals/${(await chat.view()).approvals[0].id}`;
    assertRefused(await chat.request("POST", path, { approved: true }), 403, "forbidden", /approve/);
    assert.equal(tools.calls.all.length, 0);

    const approver = await signIn(api, "manager", { conversation: "u1~a", rights: ["approve"] });
    await approver.conversation("u1~a").post(path, { approved: true });
    assert.equal((await chat.wait(submission)).status, "done");
    assert.ok(filesHold(`"by":"user:manager"`));
  });

  test("has one daily budget across conversations and forks", async (t) => {
    const { api, model } = await startApp(t, { config: PRICED });
    model.respond(aDollar);
    const spend = async (user: Client, name: string) => {
      for (let spent = 0; ; spent++) {
        const { status, reason } = await user.conversation(`${name}~${spent}`).ask("Hi");
        if (status !== "done") return [spent, reason];
        await until(async () => (await api.request("GET", `/v1/users/${name}`)).body.today.usd === spent + 1);
      }
    };
    const [u1, u2] = [await signIn(api, "u1"), await signIn(api, "u2", { daily_budget_usd: 2 })];
    assert.deepEqual(await spend(u1, "u1"), [5, "budget"]);
    assert.deepEqual(await spend(u2, "u2"), [2, "budget"]);
    assert.equal((await (await u1.conversation("u1~0").fork("u1~fork")).ask("Hi")).reason, "budget");
    assert.equal(await api.conversation("u1~0").answer("The owner is not bound"), "Sure");
  });

  test("has one rate limit across conversations and sockets, which a restart does not lift", async (t) => {
    const { api, worker } = await startApp(t, { config: { user_writes_per_minute: 2 } });
    const user = await signIn(api, "u1");
    for (const id of ["u1~a", "u1~b"]) await user.conversation(id).submit("Hi", { append_only: true });
    await worker.restart();
    const refused = await user.conversation("u1~c").request("POST", "/messages", { content: "Hi" });
    assertRefused(refused, 429, "rate_limited");
    assert.ok(Number(refused.headers.get("retry-after")) >= 1);
    assertRefused(await api.conversation("u1~c").request("GET"), 404, "not_found");
    const socket = await user.conversation("u1~a").socket();
    socket.send({ type: "submit", content: "Hi", request_id: "r" });
    const { error, request_id } = await socket.nextOf("error");
    assert.deepEqual([error.code, request_id], ["rate_limited", "r"]);
    await user.conversation("u1~a").post("/abort");
    await (await signIn(api, "u2")).conversation("u2~a").submit("Hi", { append_only: true });
  });

  test("may send only so much in a day, as files or messages, even across a restart", async (t) => {
    const { api, worker } = await startApp(t, { config: { user_mib_per_day: 1 } });
    const [user, large] = [await signIn(api, "u1"), "x".repeat(400_000)];
    await user.conversation("u1~a").put("/files/a.txt", large);
    await user.conversation("u1~b").submit(large, { append_only: true });
    await worker.restart();
    const chat = user.conversation("u1~a");
    assertRefused(await chat.request("PUT", "/files/b.txt", large), 429, "rate_limited", /1 MiB/);
    assertRefused(await chat.request("POST", "/messages", { content: large }), 429, "rate_limited", /1 MiB/);
    await chat.submit("Something small", { append_only: true });
    await api.conversation("u1~a").put("/files/b.txt", large);
  });

  test("loses an open socket when the token expires", async (t) => {
    const { api } = await startApp(t);
    const user = await signIn(api, "u1", { ttl_seconds: 3 });
    const socket = await user.conversation("u1~a").socket();
    const closed = once(socket.socket, "close");
    socket.send({ type: "abort" });
    await until(async () => (await user.request("GET", "/v1/me")).body.error?.code === "token_expired");
    await api.conversation("u1~a").answer("Not for them");
    assert.deepEqual([(await socket.nextOf("error")).error.code, (await closed)[0]], ["token_expired", 4401]);
    assert.doesNotMatch(JSON.stringify(socket.all), /Not for them/);
  });

  test("cannot forge a token, or keep one when the owner's changes", async (t) => {
    const { api, worker, redeploy } = await startApp(t);
    const user = await signIn(api, "u1");
    const [version, claims, signature] = user.headers.authorization.split(" ")[1].split(".");
    const other = Buffer.from(Buffer.from(claims, "base64url").toString().replace("u1", "u2")).toString(
      "base64url",
    );
    for (const token of [
      `${version}.${other}.${signature}`,
      `${version}.${claims}.`,
      `${version}.${claims}`,
      "..",
    ]) {
      assertRefused(await new Client(worker, token).request("GET", "/v1/me"), 401, "unauthorized");
    }
    await redeploy({ vars: { EVERTURN_TOKEN: "another-owner-token" } });
    assertRefused(await user.request("GET", "/v1/me"), 401, "unauthorized");
  });

  test("is refused a token that makes no sense", async (t) => {
    const { api } = await startApp(t);
    const bad = [
      {},
      { user: "" },
      { user: "a~b" },
      { user: "u", ttl_seconds: 1e7 },
      { user: "u", rights: ["admin"] },
      { user: "u", daily_budget_usd: 0 },
      { user: "u", scope: "x" },
    ];
    for (const body of bad) assertRefused(await api.request("POST", "/v1/tokens", body), 400, "invalid");
  });

  test("can have all their data deleted by the owner", async (t) => {
    const { api, model, worker, filesHold } = await startApp(t, { config: PRICED });
    model.respond(aDollar);
    const chat = (await signIn(api, "u1")).conversation("u1~a");
    await chat.answer("private-one");
    await (await chat.fork("u1~b")).answer("private-two");
    await (
      await signIn(api, "u1", { conversation: "ticket" })
    )
      .conversation("ticket")
      .answer("private-three");
    await api.conversation("room").configure({});
    await (await signIn(api, "u1", { conversation: "room" })).conversation("room").answer("said in a room");
    await (await signIn(api, "u11")).conversation("u11~a").answer("someone else's");
    await until(async () => {
      const { today, conversations, cost_usd } = (await api.request("GET", "/v1/users/u1")).body;
      return today.usd === 4 && conversations === 2 && cost_usd === 2;
    });

    assert.deepEqual((await api.request("DELETE", "/v1/users/u1")).body, {
      deleted: 3,
      done: true,
      shared: ["room"],
    });
    for (const id of ["u1~a", "u1~b", "ticket"])
      await until(async () => (await api.conversation(id).request("GET")).status === 404);
    const { conversations } = (await api.request("GET", "/v1/conversations")).body;
    assert.deepEqual(conversations.map(({ id }: any) => id).toSorted(), ["room", "u11~a"]);
    assert.deepEqual((await api.request("GET", "/v1/users/u1")).body, {
      user: "u1",
      today: { usd: 0, tokens: 0 },
      conversations: 0,
      cost_usd: 0,
    });
    assert.ok(filesHold("someone else's"));
    assert.equal(worker.crashes, 0);
  });
});

describe("a web page", CONCURRENTLY, () => {
  test("may call the API only from the Worker's own origin or a listed one", async (t) => {
    const { api, chat, worker, redeploy } = await startApp(t);
    const from = (origin: string, client = api) => client.request("PUT", chat.path, {}, { origin });
    assert.equal((await from(worker.url)).status, 200);
    for (const origin of ["https://app.example", "null", worker.url.slice(0, -1)])
      assertRefused(await from(origin), 403, "forbidden_origin");

    await redeploy({ config: { allowed_origins: ["https://app.example/"] } });
    const preflight = await new Client(worker).request("OPTIONS", chat.path, undefined, {
      origin: "https://app.example",
      "access-control-request-headers": "authorization",
    });
    assert.deepEqual(
      [preflight.status, preflight.headers.get("access-control-allow-headers")],
      [204, "authorization"],
    );
    for (const [client, status] of [
      [api, 200],
      [new Client(worker), 401],
    ] as const) {
      const answer = await from("https://app.example", client);
      assert.deepEqual(
        [answer.status, answer.headers.get("access-control-allow-origin")],
        [status, "https://app.example"],
      );
    }
    assertRefused(await from("https://app.example.org"), 403, "forbidden_origin");

    api.headers.origin = "https://app.example";
    await (await chat.socket()).nextOf("snapshot");
    await (await chat.stream()).nextOf("snapshot");
    api.headers.origin = "https://other.example";
    await assert.rejects(chat.socket(), /403/);
  });
});
