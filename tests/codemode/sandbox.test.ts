// A script that misbehaves ends with an error, and nothing else does.

import assert from "node:assert/strict";
import { appendFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, type TestContext, test } from "node:test";
import { builtWorker, CONCURRENTLY, gate, until } from "../support/index.ts";
import { copyOfBuild, startScripts } from "./support.ts";

declare const WebAssembly: { Module: { new (bytes: Buffer): object; imports(module: object): object[] } };

/** Counts the instances that the Worker starts, by a line in its log for each. */
async function startCounting(t: TestContext) {
  const build = copyOfBuild(t);
  appendFileSync(
    path.join(build, "worker.js"),
    `const { load } = everturnEngine; everturnEngine.load = () => (console.log("new instance"), load());`,
  );
  const app = await startScripts(t, { build });
  async function instances() {
    // Only then is the whole log in.
    await app.worker.kill();
    return app.worker.logs.split("new instance").length - 1;
  }
  return { ...app, instances };
}

describe("the sandbox", CONCURRENTLY, () => {
  test("stops whatever spins, in the script or in a built-in", async (t) => {
    const { run } = await startScripts(t, { config: { codemode: { max_steps: 5_000_000 } } });
    for (const code of [
      "for (;;) try { for (;;); } catch {}",
      "for (;;) await 0",
      `/(a+)+$/.test("a".repeat(50) + "b")`,
      "Array.prototype.indexOf.call({ length: 2 ** 53 }, 1)",
      `"a".repeat(200000).indexOf("a".repeat(100000) + "b")`,
      "(7n ** 300000n).toString()",
      "const bytes = new Uint8Array(8e6); for (let n = 0; n < 1000; n++) bytes.fill(n)",
      "return { toJSON() { for (;;); } }",
    ]) {
      assert.match(await run(code), /^The script failed: .*ran out of steps/, code);
    }
    assert.equal(await run("return 1 + 1"), "2");
  });

  test("ends memory bombs and deep recursion, while a neighbour carries on", async (t) => {
    const { run, api, tools } = await startScripts(t);
    const held = gate();
    tools.on("deploy", () => held.then(() => "deployed"));
    const neighbour = api.conversation("neighbour").answer("return await tools.deploy()");
    await tools.calls.next();

    for (const code of [
      "const all = []; for (;;) try { all.push(new Uint8Array(1e6)) } catch {}",
      "const all = []; for (;;) all.push({ all })",
      "new ArrayBuffer(40e6)",
    ]) {
      assert.match(await run(code), /^The script failed: it ran out of memory/, code);
    }
    for (const code of [
      "const dive = () => dive() + 1; dive()",
      `JSON.parse("[".repeat(1e6))`,
      `eval("(".repeat(1e5))`,
      "let deep = []; for (let n = 0; n < 1e5; n++) deep = [deep]; return deep",
      "let proxy = {}; for (let n = 0; n < 1e5; n++) proxy = new Proxy(proxy, {}); proxy.field",
    ]) {
      assert.match(await run(code), /^The script failed: .*(stack|nesting too deeply)/, code);
    }
    held.open();
    assert.equal(await neighbour, "deployed");
  });

  test("bounds a script's calls and its output", async (t) => {
    const { run, tools } = await startScripts(t, { config: { codemode: { max_calls: 5 } } });
    assert.match(await run("for (;;) try { await tools.lookup() } catch {}"), /more than the 5 calls/);
    assert.equal(tools.calls.all.length, 5);
    const logged = await run(`for (let n = 0; n < 1e4; n++) console.log("line", n)`);
    assert.ok(logged.length < 8400 && logged.endsWith("[The rest is left out.]"), logged.slice(-100));
    assert.ok((await run(`return "x".repeat(1e6)`)).length < 52_000);
    assert.match(await run(`return "x".repeat(6.5e6)`), /^The script failed/);
  });

  test("gives the engine no way out, and each script a world of its own", async (t) => {
    const engine = new WebAssembly.Module(
      readFileSync(path.join(builtWorker("everturn-app"), "engine.wasm")),
    );
    assert.deepEqual(WebAssembly.Module.imports(engine), []);

    const { run, value } = await startScripts(t);
    assert.match(await run(`await import("node:fs")`), /^The script failed/);
    const first = await value("globalThis.mark = 1; return Math.random()");
    const [random, ...types] = await value("return [Math.random(), typeof mark, typeof fetch]");
    assert.deepEqual(types, ["undefined", "undefined"]);
    assert.notEqual(random, first);
  });

  test("finishes scripts that together need more memory than an isolate has", async (t) => {
    const { api, tools, instances } = await startCounting(t);
    const held = gate();
    tools.on("deploy", () => held.then(() => "!"));
    const code = (n: number) =>
      `const big = new Uint8Array(20e6); big[7] = ${n}; return await tools.deploy() + big[7]`;
    const answers = Array.from({ length: 8 }, (_, n) => api.conversation(`c${n}`).answer(code(n)));
    await until(() => tools.calls.all.length === 8);
    held.open();
    assert.equal((await Promise.all(answers)).join(""), "!0!1!2!3!4!5!6!7");
    assert.equal(tools.calls.all.length, 8);
    assert.ok((await instances()) >= 8 + 7, "no two of them were held at once");
  });

  test("keeps an instance while calls run, and none while they wait", async (t) => {
    const { chat, run, instances } = await startCounting(t);
    await run("for (let n = 0; n < 20; n++) await tools.lookup()");
    const submission = await chat.ask("return tools.refund()");
    await chat.post(`/approvals/${(await chat.view()).approvals[0].id}`, { approved: true });
    assert.equal((await chat.wait(submission)).text, "refund ok");
    assert.equal(await instances(), 1 + 2);
  });

  test("says so when the Worker has no engine", async (t) => {
    const build = copyOfBuild(t);
    const entry = path.join(build, "worker.js");
    writeFileSync(entry, readFileSync(entry, "utf8").split("globalThis.everturnEngine")[0]);
    rmSync(path.join(build, "engine.wasm"));
    const { run } = await startScripts(t, { build });
    assert.match(await run("return 1"), /built without a JavaScript engine.*quickjs-wasi/);
  });
});
