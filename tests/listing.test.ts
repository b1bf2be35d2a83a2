// GET /v1/conversations.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  assertRefused,
  type Client,
  CONCURRENTLY,
  gate,
  signIn,
  startApp,
  text,
  until,
  waitFor,
} from "./support/index.ts";

async function list(client: Client, query = ""): Promise<any[]> {
  const { status, body } = await client.request("GET", `/v1/conversations${query}`);
  assert.equal(status, 200, JSON.stringify(body));
  return body.conversations;
}
const ids = async (client: Client, query = "") => (await list(client, query)).map(({ id }) => id);

describe("the list of conversations", CONCURRENTLY, () => {
  test("has a conversation as soon as it is created, and not once it is deleted", async (t) => {
    const { api, chat } = await startApp(t);
    assertRefused(await chat.request("POST", "/messages", { content: "" }), 400, "invalid");
    assert.deepEqual(await list(api), []);
    await chat.submit("  Plan a\ntrip " + "far ".repeat(50), { append_only: true });
    await chat.fork("branch", { title: "Plan B" });
    const [branch, parent] = (await list(api)).toSorted((a, b) => a.id.localeCompare(b.id));
    assert.deepEqual([branch.title, branch.parent], ["Plan B", { id: "chat", at: 1 }]);
    assert.deepEqual(
      [parent.title, parent.parent],
      [("Plan a trip " + "far ".repeat(50)).slice(0, 80), null],
    );
    await chat.configure({ title: "Plan A" });
    assert.equal((await list(api)).find(({ id }) => id === "chat").title, "Plan A");
    await chat.delete();
    assert.deepEqual(await ids(api), ["branch"]);
  });

  test("follows status and cost, across a kill", async (t) => {
    const { api, chat, model, worker } = await startApp(t);
    const answer = gate();
    model.respond(() => [waitFor(answer), text("Hello")]);
    await chat.configure({});
    await chat.submit("Hi");
    await until(async () => (await list(api))[0].status === "running");
    answer.open();
    const { usage } = await chat.viewWhen(({ status }) => status === "idle");
    await chat.submit("Later", { append_only: true });
    const { updated_at } = await chat.view();
    await worker.restart();
    await until(async () => (await list(api))[0].updated_at === updated_at);
    assert.ok(usage.cost_usd > 0);
    assert.deepEqual(
      (await list(api)).map(({ status, cost_usd }) => [status, cost_usd]),
      [["idle", usage.cost_usd]],
    );
  });

  test("pages by recent activity, each conversation once", async (t) => {
    const { api } = await startApp(t);
    await Promise.all(Array.from({ length: 45 }, (_, index) => api.conversation(`c${index}`).configure({})));
    await api.conversation("c7").answer("Wake up");
    await until(async () => (await ids(api))[0] === "c7" && (await list(api))[0].cost_usd > 0);
    const seen = [];
    for (let cursor = ""; cursor !== null;) {
      const { body } = await api.request("GET", `/v1/conversations?limit=10&cursor=${cursor}`);
      seen.push(...body.conversations);
      cursor = body.next;
    }
    assert.equal(new Set(seen.map(({ id }) => id)).size, 45);
    assert.deepEqual(
      seen,
      seen.toSorted((a, b) => b.updated_at - a.updated_at),
    );
    assert.deepEqual(seen, await list(api));
    for (const query of ["cursor=x", "limit=0", "limit=201", "limit=ten"])
      assertRefused(await api.request("GET", `/v1/conversations?${query}`), 400, "invalid");
  });

  test("misses nothing when a few users have most of a page", async (t) => {
    const { api } = await startApp(t);
    const created = [];
    for (const prefix of ["old", "u1~", "between", "u2~"]) {
      for (let index = 10; index < 40; index++) {
        const { updated_at } = await api.conversation(prefix + index).configure({});
        created.push({ id: prefix + index, updated_at });
      }
    }
    const expected = created.toSorted((a, b) => b.updated_at - a.updated_at || (a.id < b.id ? 1 : -1));
    for (const limit of [7, 25, 70, 200]) {
      const seen = [];
      for (let cursor = ""; cursor !== null;) {
        const { body } = await api.request("GET", `/v1/conversations?limit=${limit}&cursor=${cursor}`);
        seen.push(...body.conversations.map(({ id, updated_at }: any) => ({ id, updated_at })));
        cursor = body.next;
      }
      assert.deepEqual(seen, expected);
    }
  });

  test("shows a token only what it reaches", async (t) => {
    const { api } = await startApp(t);
    for (const id of ["u1~a", "u1~世界", "u11~a", "u1", "ticket", "ticket2"])
      await api.conversation(id).configure({});
    const user = await signIn(api, "u1");
    assert.deepEqual((await ids(user, "?user=u11")).toSorted(), ["u1~a", "u1~世界"]);
    assert.deepEqual(await ids(await signIn(api, "u1", { conversation: "ticket" })), ["ticket"]);
    assert.deepEqual(await ids(api, "?user=u11"), ["u11~a"]);
    assertRefused(
      await (await signIn(api, "u1", { rights: ["signal"] })).request("GET", "/v1/conversations"),
      403,
      "forbidden",
    );
  });
});
