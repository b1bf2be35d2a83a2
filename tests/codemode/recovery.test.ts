// Scripts across kill -9, and across waits for people.

import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { CONCURRENTLY, gate, never, until } from "../support/index.ts";
import { copyOfBuild, startScripts } from "./support.ts";

describe("a script that is cut off", CONCURRENTLY, () => {
  test("sees the same order of results, times and random numbers", async (t) => {
    const { chat, tools, worker } = await startScripts(t);
    const marked = gate();
    tools.on("lookup", ({ args }) => (args.id === "slow" ? marked.then(() => "slow") : args.id));
    tools.on("deploy", never);
    const began = Date.now();
    const submission = await chat.submit(`
      const seen = [Math.random(), Date.now()];
      const note = (text) => seen.push(text, Math.random(), +new Date());
      await Promise.all([
        tools.lookup({ id: "slow" }).then(note),
        tools.lookup({ id: "fast" }).then(note).then(() => tools.lookup({ id: "mark" })),
      ]);
      const outcome = await tools.deploy({ id: JSON.stringify(seen) }).catch((error) => error.message);
      return { seen, outcome };`);
    await tools.calls.next(({ args }) => args.id === "mark");
    marked.open();
    const before = JSON.parse((await tools.calls.next(({ name }) => name === "deploy")).args.id);
    await worker.restart();

    const { seen, outcome } = JSON.parse((await chat.wait(submission)).text);
    assert.deepEqual(seen, before);
    assert.deepEqual([seen[2], seen[5]], ["fast", "slow"]);
    assert.ok(began <= seen[1] && seen[1] <= seen[4] && seen[4] <= seen[7] && seen[7] <= Date.now());
    assert.match(outcome, /interrupted by a restart.*outcome is unknown/);
    assert.equal(tools.calls.all.length, 4);
  });

  test("waits for approvals at no cost, and obeys them", async (t) => {
    const { chat, tools, worker } = await startScripts(t, { metered: true });
    const submission = await chat.ask(`
      await tools.deploy();
      return [await tools.refund({ id: "a" }), await tools.refund({ id: "b" }).catch(String)];`);
    assert.equal(submission.status, "waiting");
    const [first] = (await chat.view()).approvals;
    assert.deepEqual([first.tool, first.arguments], ["refund", { id: "a" }]);
    await until(async () => (await worker.meter("chat")).alarm === first.expires_at);
    assert.deepEqual(new Set((await chat.tasks()).map(({ status }) => status)), new Set(["waiting"]));

    await worker.restart();
    await chat.post(`/approvals/${first.id}`, { approved: true });
    const { approvals } = await chat.viewWhen(({ approvals }) => approvals[0]?.arguments.id === "b");
    await chat.post(`/approvals/${approvals[0].id}`, { approved: false });
    assert.deepEqual(JSON.parse((await chat.wait(submission)).text), [
      "refund ok",
      "Error: A person denied this call. It was not run.",
    ]);
    assert.deepEqual(
      tools.calls.all.map(({ name }) => name),
      ["deploy", "refund"],
    );
  });

  test("ends with an error if it takes another path on a new engine", async (t) => {
    const { chat, tools, worker } = await startScripts(t);
    const submission = await chat.ask(`
      await tools.refund({ id: typeof [].findLastIndex });
      await tools.deploy();`);

    const build = copyOfBuild(t);
    const engine = path.join(build, "engine.wasm");
    writeFileSync(
      engine,
      readFileSync(engine, "latin1").replaceAll("findLastIndex", "findLastOther"),
      "latin1",
    );
    await worker.restart({ build });
    await chat.post(`/approvals/${(await chat.view()).approvals[0].id}`, { approved: true });
    assert.match((await chat.wait(submission)).text, /^The script failed: it took another path/);
    assert.deepEqual(
      tools.calls.all.map(({ args }) => args.id),
      ["function"],
    );
  });
});

test("a script's rows grow in step with its calls", async (t) => {
  const { run, worker } = await startScripts(t, { metered: true });
  const rows = async (calls: number) => {
    await run(`for (let n = 0; n < ${calls}; n++) await tools.lookup()`);
    return worker.meter("chat");
  };
  await rows(1);
  const [few, many] = [await rows(10), await rows(60)];
  const perCall = (key: "rowsWritten" | "rowsRead") => (many[key] - few[key]) / 50;
  t.diagnostic(`rows per call: ${perCall("rowsWritten")} written, ${perCall("rowsRead")} read`);
  assert.ok(perCall("rowsWritten") < 7.5 && perCall("rowsRead") < 10);
});
