import assert from "node:assert/strict";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { builtWorker, Workerd } from "./support/workerd.ts";

const worker = await Workerd.start({
  build: builtWorker("everturn-test-storage"),
  objects: { STORES: "Store" },
  metered: true,
  autoRestart: true,
});
after(() => worker.stop());

const MIB = 1 << 20;
const append = (seq: number, size = 100) => ({ op: "append", seq, size });
const put = (key: string, size = 100) => ({ op: "put", key, size });
const record = (key: string) => ({ op: "record", key });
const sql = (text: string) => ({ op: "sql", sql: text });
const [entries, erase, flush] = ["entries", "erase", "flush"].map((op) => ({ op }));
const tables = sql("SELECT name FROM sqlite_master");

async function run(object: string, ...steps: object[]): Promise<any[]> {
  const response = await worker.fetch(`/${object}`, { method: "POST", body: JSON.stringify(steps) });
  assert.equal(response.status, 200, worker.logs);
  return (await response.json()) as any[];
}

async function cost(object: string, ...steps: object[]) {
  await worker.meter(object);
  const results = await run(object, ...steps);
  assert.equal(
    results.find((result) => result?.code),
    undefined,
  );
  return worker.meter(object);
}

test("passes the conformance suite", async () => {
  assert.deepEqual(await run("conformance", { op: "conformance" }), ["ok"]);
});

test("reading and deleting create nothing", async () => {
  const results = await run("unwritten", entries, record("a"), { op: "delete", key: "a" }, flush, tables);
  assert.deepEqual(results, [[], null, "ok", "ok", []]);
  assert.equal((await worker.meter("unwritten")).rowsWritten, 0);
});

test("each change writes one row, and creating the tables four", async () => {
  assert.equal((await cost("rows", append(0))).rowsWritten, 4 + 1);
  const remove = { op: "delete", key: "a" };
  for (const step of [append(1), append(2, MIB), put("a"), put("a", 32 << 10), put("a", 0), remove]) {
    assert.equal((await cost("rows", step)).rowsWritten, 1, JSON.stringify(step));
  }
  assert.equal((await cost("rows", remove)).rowsWritten, 0);
  assert.equal((await cost("rows", { op: "truncate", from: 1 })).rowsWritten, 2);
  await run("rows", put("a"), put("b"), put("c"));
  assert.equal((await cost("rows", { op: "delete_range", start: "a", end: "c" })).rowsWritten, 2);
});

test("a scan stops reading at its limits and closes its cursor", async () => {
  await run("scan", ...Array.from({ length: 500 }, (_, seq) => append(seq, 2000)));
  assert.equal((await cost("scan", { op: "entries", rows: 10 })).rowsRead, 10);
  // The runtime steps a cursor one row ahead of its reader.
  assert.equal((await cost("scan", { op: "entries", bytes: 20_000 })).rowsRead, 11);
  // SQLite refuses to drop a table under an open cursor.
  const results = await run("scan", { op: "entries", bytes: 1 }, sql("DROP TABLE everturn_entries_v1"));
  assert.deepEqual(results, [[2000], []]);
});

test("large values are split, and their chunks go with them", async () => {
  const rows = sql("SELECT count(*) AS count, max(length(value)) AS longest FROM everturn_entries_v1");
  const keys = ["a", "b", "c"];
  const written = await run("large", append(0, 3 * MIB), ...keys.map((key) => put(key, 2 * MIB)), rows);
  assert.deepEqual(written.at(-1), [{ count: 1 + 3 + 3 * 2, longest: MIB }]);
  const removed = await run(
    "large",
    { op: "truncate", from: 0 },
    put("a"),
    { op: "delete", key: "b" },
    { op: "delete_range", start: "c", end: "d" },
    rows,
  );
  assert.equal(removed.at(-1)[0].count, 0);
});

test("flush syncs only when something has changed", async () => {
  assert.equal((await cost("flush", flush, put("a"), flush, record("a"), flush)).sync, 1);
  assert.equal((await cost("flush", erase, flush, flush)).sync, 1);
});

test("a newer format is refused, and can still be erased", async () => {
  await run("newer", sql("CREATE TABLE everturn_entries_v2 (id)"));
  const refused = await run("newer", entries, record("a"), put("a"));
  assert.deepEqual(
    refused.map(({ code }) => code),
    ["unreadable", "unreadable", "unreadable"],
  );
  assert.deepEqual(await run("newer", erase, tables, put("a"), record("a")), ["ok", [], "ok", 100]);
});

test("an SQL error is returned and leaves the object usable", async () => {
  const [, duplicate, ...rest] = await run("errors", append(0, 1), append(0, 3 * MIB), append(1, 2), entries);
  assert.equal(duplicate.code, "storage");
  assert.deepEqual(rest, ["ok", [1, 2]]);
});

test("flushed writes and erases survive kill -9", async () => {
  await run("kept", append(0, 3 * MIB), put("a"), flush);
  await run("erased", put("a"), flush, erase, flush);
  await worker.restart();
  assert.deepEqual(await run("kept", entries, record("a")), [[3 * MIB], 100]);
  assert.deepEqual(await run("erased", tables), [[]]);
});

test("a panic keeps what was flushed and drops the rest", async () => {
  await assert.rejects(run("panic", put("flushed"), flush, put("unflushed"), { op: "panic" }));
  while (worker.crashes === 0) await sleep(10);
  assert.deepEqual(await run("panic", record("flushed"), record("unflushed")), [100, null]);
});

test("a full database says so and keeps its data", async (t) => {
  await worker.restart({ compatibilityFlags: ["experimental"] });
  t.after(() => worker.restart({ compatibilityFlags: [] }));
  const limit = { op: "limit_pages", pages: 50 };
  await run("full", put("a"), limit);
  const puts = Array.from({ length: 10 }, (_, n) => put(`k${n}`, 30_000));
  for (const steps of [[append(0, MIB)], [put("a", MIB)], puts]) {
    assert.equal((await run("full", ...steps)).at(-1).code, "storage_full");
  }
  const results = await run("full", record("a"), entries, { op: "delete", key: "k0" }, append(0), flush);
  assert.deepEqual(results, [100, [], "ok", "ok", "ok"]);
});
