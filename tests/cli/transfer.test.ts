// `everturn export` and `everturn import`.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { cpSync, mkdtempSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { describe, test, type TestContext } from "node:test";
import { gzipSync } from "node:zlib";
import {
  assertRefused,
  atEnd,
  builtWorker,
  callThenReport,
  CONCURRENTLY,
  MODEL_KEY,
  toolCall,
  until,
} from "../support/index.ts";
import { assertFails, type Command, damage, startWithCommand } from "./support.ts";

const ENTRIES = process.env.EVERTURN_SLOW_TESTS ? 100_000 : 2_000;
const MIB = 1024 * 1024;

/** All but the first line, which has the id. */
const contentOf = (file: string) => file.slice(file.indexOf("\n"));

describe("export and import", CONCURRENTLY, () => {
  test("move a conversation in mid-work to another Worker", async (t) => {
    const config = { extensions: ["schedule", "workspace"] };
    const [from, to] = await Promise.all([startWithCommand(t, { config }), startWithCommand(t, { config })]);
    for (const { model } of [from, to]) model.respond(callThenReport(toolCall("refund", { id: "7" })));
    // The largest file there can be, whose line takes many pieces.
    const [large, upload] = [randomBytes(8 * MIB), "/v1/conversations/chat/files/large.bin"];
    await from.worker.fetch(upload, { method: "PUT", headers: from.api.headers, body: large });
    await from.chat.put("/schedules/daily", { prompt: "Report", cron: "0 9 1 1 *" });
    const submission = await from.chat.ask("Refund it");

    const file = path.join(from.everturn.dir, "chat.jsonl");
    assert.match(await from.everturn.ok("export", "chat", "-o", file), /^Exported chat/);
    assert.equal(await to.everturn.ok("import", file), "Imported chat\n");
    assert.ok((await to.everturn.ok("export", "chat")) === readFileSync(file, "utf8"));
    assert.deepEqual(await to.chat.view(), { ...(await from.chat.view()), status: "paused" });
    assert.deepEqual(await to.chat.tasks(), await from.chat.tasks());
    assert.match(await to.everturn.ok("list"), /chat +paused .* Refund it/);
    assert.ok(large.equals(await (await to.worker.fetch(upload, { headers: to.api.headers })).bytes()));
    assertFails(await to.everturn.run(["import", file]), 1, /"chat" is in use/);

    await to.chat.post(`/approvals/${(await to.chat.view()).approvals[0].id}`, { approved: true });
    await to.worker.restart();
    assert.deepEqual([(await to.chat.view()).status, to.tools.calls.all.length], ["paused", 0]);
    await to.everturn.ok("unpause", "chat");
    assert.equal((await to.chat.wait(submission)).text, "refund ok");
    assert.deepEqual([from.tools.calls.all.length, to.tools.calls.all.length], [0, 1]);
  });

  test("a file gives the same however it was saved, or a message that names the cause", async (t) => {
    const { everturn, model, chat, api } = await startWithCommand(t);
    model.respond(() => "Grüße 🎉");
    await chat.answer("Hello");
    const file = await everturn.ok("export", "chat");
    const lines = file.trimEnd().split("\n");
    await chat.delete();

    const same = [
      `\ufeff${file}`,
      file.replaceAll("\n", "\r\n"),
      file.trimEnd(),
      `\n${file.replaceAll("\n", " \n\n")}\r\n`,
    ];
    for (const input of same) {
      assert.equal((await everturn.run(["import", "-"], { input })).stdout, "Imported chat\n");
      assert.equal(await everturn.ok("export", "chat"), file);
      await chat.delete();
    }
    const refused: [string | Buffer, RegExp][] = [
      ["", /the file is empty/],
      [file.slice(0, -40), /line \d+: it is cut short/],
      [lines.slice(0, -1).join("\n"), /cut short: it has \d+ lines, and no end line/],
      [lines.toSpliced(-2, 1).join("\n"), /lines were lost or added/],
      [lines.toSpliced(-2, 0, lines.at(-2)!).join("\n"), /repeated or out of order/],
      [file + file, /more after the end line/],
      [Buffer.from(`\ufeff${file}`, "utf16le"), /line 1: .*UTF-16/],
      [gzipSync(file), /compressed/],
      [Buffer.from(file, "latin1"), /not UTF-8/],
      [lines.map((line) => JSON.stringify(JSON.parse(line), null, 2)).join("\n"), /one JSON object a line/],
      [file.replace('"format":1', '"format":2'), /format 2/],
      [file.replace(/"key":"s\/[^"]*"/, '"key":"root"'), /cannot have the key "root"/],
    ];
    for (const [input, message] of refused) {
      assertFails(await everturn.run(["import", "-", "chat"], { input }), 1, message);
      assertRefused(await chat.request("GET"), 404, "not_found", /no such conversation/);
    }
    assertFails(await everturn.run(["import", "nothing.jsonl"]), 1, /cannot read nothing.jsonl/);
    assert.deepEqual((await api.request("GET", "/v1/conversations")).body.conversations, []);
  });

  test("an import that is cut off is no conversation, and one outlasts a restart", async (t) => {
    const { everturn, chat, worker, filesHold } = await startWithCommand(t);
    const file = Buffer.from(history(2000));
    const halfway = async (mark: string) => {
      const importing = everturn.start(["import", "-", "chat"]);
      importing.child.stdin.write(
        file.subarray(0, MIB).toString("latin1").replace("Entry 1 ", mark),
        "latin1",
      );
      await until(() => filesHold(mark));
      await chat.request("GET");
      return importing;
    };
    (await halfway("Killed: ")).child.kill("SIGKILL");
    assertRefused(await chat.request("GET"), 404, "not_found", /import/);
    assertRefused(await chat.request("POST", "/messages", { content: "Hello" }), 409, "busy", /import/);
    assert.deepEqual((await everturn.json("list")).conversations, []);

    const importing = await halfway("Second: ");
    await worker.kill();
    importing.child.stdin.end(file.subarray(MIB));
    await worker.restart();
    assert.equal((await importing.ended).code, 0);
    assert.equal((await chat.view()).last_seq, 2000);
  });

  test("export masks secrets, and it and delete work when nothing else does", async (t) => {
    const app = await startWithCommand(t, { vars: { LATE: 'a "later" secret' } });
    const { everturn, model, chat, redeploy } = app;
    model.respond(() => "Hi");
    await chat.answer(`My keys are ${MODEL_KEY} and a "later" secret`);
    await chat.put("/files/env.txt", `KEY=${MODEL_KEY}`);
    const tools = { a: { url: "${UNSET}" }, b: { url: "http://127.0.0.1:1", headers: { key: "${LATE}" } } };
    await redeploy({ config: { tools } });
    assertRefused(await chat.request("PUT", "", {}), 500, "bad_config");
    const file = await everturn.ok("export", "chat");
    assert.match(file, /My keys are \[secret] and \[secret][^]*"text":"KEY=\[secret]"/);

    await damage(app, "UPDATE everturn_records_v1 SET value = '{' WHERE key = 'root'");
    assertRefused(await chat.request("GET"), 500, "unreadable");
    assert.equal(contentOf(await everturn.ok("export", "chat")), contentOf(file));
    assert.equal(await everturn.ok("delete", "chat"), "Deleted chat\n");
    assert.equal(await app.rowsHold("My keys"), false);
  });

  test("an export that fails leaves the earlier file alone", async (t) => {
    const { everturn } = await startWithCommand(t);
    writeFileSync(path.join(everturn.dir, "backup"), "earlier");
    assertFails(await everturn.run(["export", "typo", "-o", "backup"]), 5, /no such conversation/);
    assert.deepEqual(readdirSync(everturn.dir), ["backup"]);
    assert.equal(readFileSync(path.join(everturn.dir, "backup"), "utf8"), "earlier");
  });

  test(
    `${ENTRIES} entries go out, in and out again unchanged, in bounded memory`,
    { timeout: 900_000 },
    async (t) => {
      const { everturn, worker, api, model } = await startWithCommand(t, { build: measuredApp(t) });
      const read = (name: string) => readFileSync(path.join(everturn.dir, name), "utf8");
      const seed = history(ENTRIES);
      writeFileSync(path.join(everturn.dir, "seed"), seed);
      const steps = [
        "import seed first",
        "export first -o 1",
        "import 1 second",
        "export second -o 2",
        "fork second fork",
        "export fork -o 3",
        "doctor second",
      ];
      for (const step of steps) {
        const started = performance.now();
        const peak = await peakMemory(everturn, step.split(" "));
        const wasm = Number(await (await worker.fetch("/memory")).text());
        const seconds = ((performance.now() - started) / 1000).toFixed(1);
        t.diagnostic(
          `${step}: ${seconds} s, command ${Math.round(peak / MIB)} MiB, wasm ${Math.round(wasm / MIB)} MiB`,
        );
        assert.ok(peak < 40 * MIB && wasm > 0 && wasm < 24 * MIB, `${step} took ${peak} and ${wasm} bytes`);
      }
      t.diagnostic(`the file has ${Math.round(seed.length / MIB)} MiB`);
      assert.ok(contentOf(read("1")) === contentOf(seed) && contentOf(read("2")) === contentOf(seed));
      const entriesIn = (file: string) =>
        file.slice(file.indexOf('{"type":"entry"'), file.indexOf('{"type":"end"'));
      assert.ok(entriesIn(read("3")) === entriesIn(seed));

      model.respond(() => "Still here");
      await everturn.ok("unpause", "second");
      await api.conversation("second").post("/reset");
      assert.equal(await everturn.ok("ask", "-c", "second", "Hello"), "Still here\n");
    },
  );
});

/** An export of entries of a kilobyte, with a submission for every other one. */
function history(count: number): string {
  const at = 1_700_000_000_000;
  const numbers = Array.from({ length: count }, (_, index) => index + 1);
  const id = (seq: number) => String(seq).padStart(9, "0");
  const lines = [
    {
      type: "conversation",
      format: 1,
      id: "seed",
      created_at: at,
      origin: "1",
      inherited: 0,
      last_seq: count,
      subagents: 0,
    },
    { type: "record", key: "c/00000", value: { last_seq: count, updated_at: at } },
    ...numbers
      .filter((seq) => seq % 2 === 0)
      .map((seq) => ({ type: "record", key: `s/00000/${id(seq)}`, value: { status: "done", seq } })),
    ...numbers.map((seq) => {
      const content = [{ type: "text", text: `Entry ${seq} `.padEnd(1000, "x") }];
      return { type: "entry", seq, value: { seq, kind: seq % 2 ? "user" : "assistant", at, content } };
    }),
  ];
  return [...lines, { type: "end", lines: lines.length }].map((line) => `${JSON.stringify(line)}\n`).join("");
}

/** The app, with a route that gives the size of its wasm memory. That never shrinks, so it is the peak. */
function measuredApp(t: TestContext): string {
  const dir = mkdtempSync(path.join(tmpdir(), "everturn-"));
  atEnd(t, () => rmSync(dir, { recursive: true }));
  cpSync(builtWorker("everturn-app"), dir, { recursive: true });
  renameSync(path.join(dir, "worker.js"), path.join(dir, "app.js"));
  const spy = `export const instances = [];
    WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
      construct: (target, args) => instances[instances.push(new target(...args)) - 1],
    });`;
  const entry = `import { instances } from "./spy.js";
    import app from "./app.js";
    export * from "./app.js";
    export default {
      fetch: (request, ...rest) =>
        request.url.endsWith("/memory")
          ? Response.json(instances[0].exports.memory.buffer.byteLength)
          : app.fetch(request, ...rest),
    };`;
  writeFileSync(path.join(dir, "spy.js"), spy);
  writeFileSync(path.join(dir, "worker.js"), entry);
  return dir;
}

/** Runs the command, which must succeed. Only Linux tells, so elsewhere it is 0. */
async function peakMemory(everturn: Command, args: string[]): Promise<number> {
  const running = everturn.start(args);
  let peak = 0;
  const sampling = setInterval(() => {
    try {
      peak =
        Number(/VmHWM:\s+(\d+)/.exec(readFileSync(`/proc/${running.child.pid}/status`, "utf8"))![1]) * 1024;
    } catch {
      // It has ended.
    }
  }, 10);
  const { code, stdout, stderr } = await running.ended.finally(() => clearInterval(sampling));
  assert.equal(code, 0, stdout + stderr);
  return peak;
}
