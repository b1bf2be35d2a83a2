// examples/library, with the D1 and R2 that its wrangler.toml names.

import assert from "node:assert/strict";
import { cpSync, globSync, mkdtempDisposableSync, readFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { test } from "node:test";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { QUIET } from "../scripts/lib/wrangler.ts";
import {
  assertRefused,
  atEnd,
  builtWorker,
  callThenReport,
  Client,
  startMocks,
  TOKEN,
  toolCall,
  until,
  variables,
} from "./support/index.ts";

const EXAMPLE = path.join(import.meta.dirname, "../examples/library");
const SHOP = "https://shop.example";

test("a Worker with its own routes, sign-in, D1 and R2", async (t) => {
  const [mocks, dir] = [await startMocks(t), mkdtempDisposableSync(path.join(tmpdir(), "everturn-"))];
  atEnd(t, () => dir.remove());
  cpSync(builtWorker("everturn-example-library"), dir.path, { recursive: true });
  Object.assign(process.env, QUIET);
  const { unstable_getMiniflareWorkerOptions } = await import("wrangler");
  const { workerOptions } = unstable_getMiniflareWorkerOptions(path.join(EXAMPLE, "wrangler.toml"));
  const { compatibilityDate, d1Databases, r2Buckets, durableObjects } = workerOptions;
  const files = new Set(["worker.js", ...globSync("**/*.{js,wasm}", { cwd: dir.path })]);
  const { EVERTURN_TOKEN: _, ...bindings } = variables(mocks, { config: { allowed_origins: ["*", SHOP] } });
  const runtime = new Miniflare(
    convertV4MiniflareOptions({
      name: "shop",
      host: "127.0.0.1",
      cf: false,
      telemetry: { enabled: false },
      resourcePersistencePath: path.join(dir.path, "data"),
      compatibilityDate,
      d1Databases,
      r2Buckets,
      durableObjects,
      bindings: { ...bindings, LOG_LEVEL: "off" },
      modulesRoot: dir.path,
      modules: [...files].map((file) => ({
        type: file.endsWith(".wasm") ? "CompiledWasm" : "ESModule",
        path: path.join(dir.path, file),
      })),
    } as any),
  );
  atEnd(t, () => runtime.dispose());
  const { origin } = await runtime.ready;
  const [database, invoices]: any[] = [
    await runtime.getD1Database("DB"),
    await runtime.getR2Bucket("INVOICES"),
  ];
  await database.exec(readFileSync(path.join(EXAMPLE, "migrations/0001_shop.sql"), "utf8"));
  await database.exec(`INSERT INTO sessions VALUES ('s1', 'ada'), ('s2', 'bob');
    INSERT INTO orders VALUES (1, 'ada', 'a lamp', NULL), (2, 'bob', 'a kettle', NULL);`);

  const url = `${origin}/agent`;
  const client = (headers: object) => {
    const api = new Client({ url, fetch: (target, init) => fetch(url + target, init) });
    Object.assign(api.headers, headers);
    return api;
  };
  const [ada, bob] = [client({ cookie: "theme=dark; session=s1" }), client({ cookie: "session=s2" })];

  await t.test("keeps every path outside the prefix", async () => {
    for (const target of ["/", "/v1/me", "/agents/v1/me"]) {
      assert.equal(await (await fetch(origin + target)).text(), "Welcome to the shop");
    }
    assertRefused(await ada.request("GET", "/v2"), 404, "not_found");
  });

  await t.test("says who is calling, and the usual rights follow", async () => {
    assert.equal((await ada.request("GET", "/v1/me")).body.user, "ada");
    for (const headers of [{}, { cookie: "session=old" }, { authorization: `Bearer ${TOKEN}` }]) {
      assertRefused(await client(headers).request("GET", "/v1/me"), 401, "unauthorized");
    }
    assertRefused(await bob.conversation("ada~chat").request("GET"), 403, "forbidden");
    assertRefused(await bob.request("POST", "/v1/tokens", { user: "ada" }), 403, "forbidden");
  });

  await t.test("lets only a page that is listed by name use a customer's cookie", async () => {
    const from = (page: string) => ada.request("GET", "/v1/me", undefined, { origin: page });
    assertRefused(await from("https://other.example"), 403, "forbidden_origin");
    assert.equal((await from(SHOP)).status, 200);
    assert.equal((await client({ origin: SHOP }).request("OPTIONS", "/v1/me")).status, 204);
  });

  await t.test("gives a tool D1 and the customer, and streams its events", async () => {
    mocks.model.respond(callThenReport(toolCall("list_orders", {})));
    const chat = ada.conversation("ada~chat");
    const socket = await chat.socket();
    assert.deepEqual(JSON.parse(await chat.answer("Orders?")), [{ id: 1, item: "a lamp", invoice: null }]);
    await socket.next(({ type }) => type === "settled");
    socket.close();
  });

  await t.test("submits from a handler of its own", async () => {
    const post = (body: string) => fetch(`${origin}/support`, { method: "POST", headers: bob.headers, body });
    assert.match(await (await post("Where is it?")).text(), /a kettle/);
    const [question] = await bob.conversation("bob~support").entries("user");
    assert.equal(question.author, "bob");
    const empty = await post(" ");
    assert.deepEqual([empty.status, await empty.text()], [400, "content is empty"]);
  });

  await t.test("gives a task D1 and R2 when an alarm wakes an evicted object", async () => {
    mocks.model.respond(callThenReport(toolCall("send_invoice", { order: 1, in_seconds: 5 })));
    assert.equal(
      await ada.conversation("ada~invoice").answer("Invoice, please"),
      "The invoice is on its way.",
    );
    await runtime.unsafeEvictDurableObject("shop", "Conversation", { name: "ada~invoice" });
    const key = await until(() =>
      database.prepare("SELECT invoice FROM orders WHERE id = 1").first("invoice"),
    );
    assert.equal(await (await invoices.get(key)).text(), "Invoice for a lamp");
  });
});
