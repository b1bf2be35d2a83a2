// No request or mix of requests takes an isolate past its memory, or breaks a neighbour's stream.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import { Dice } from "../chaos/dice.ts";
import { startBot } from "../slack/bot.ts";
import { type App, atEnd, builtWorker, gate, text, toolCall, waitFor } from "../support/index.ts";
import { withMemoryRoute } from "../support/wasm-memory.ts";
import { LOADS, MIB } from "./loads.ts";

const MOST_WASM_MIB = 80;
const SEEDS = Number(process.env.EVERTURN_SEEDS ?? 1);

async function beside(t: TestContext, load: (app: App) => Promise<unknown>): Promise<void> {
  const build = withMemoryRoute(builtWorker("everturn-app"));
  atEnd(t, () => build.remove());
  // Only an error can tell a client that its response was cut off.
  const app = await startBot(t, { build: build.path, mayLog: /the response was read too slowly/ });
  const end = gate();
  app.tools.on("lookup", () => "x".repeat(4 * MIB));
  app.model.respond(({ lastUserText, results }) => {
    if (lastUserText === "Stream") return [text(["Before ", waitFor(end), "after"])];
    return lastUserText === "Call" && results.length === 0 ? Array(10).fill(toolCall("lookup")) : "Done";
  });
  const neighbour = app.api.conversation("neighbour");
  const watcher = await neighbour.stream();
  await neighbour.submit("Stream");
  await watcher.nextOf("delta");

  await load(app);

  end.open();
  await watcher.nextOf("settled");
  assert.deepEqual([watcher.text, (await neighbour.entries("assistant")).length], ["Before after", 1]);
  const mib = Number(await (await app.worker.fetch("/__memory")).text()) / MIB;
  t.diagnostic(`${mib.toFixed(1)} MiB of wasm memory`);
  assert.ok(mib < MOST_WASM_MIB, `${mib} MiB`);
}

describe("wasm memory stays in bounds", () => {
  for (const [name, load] of Object.entries(LOADS)) {
    test(`under ${name}`, (t) => beside(t, (app) => load(app, "load")));
  }

  for (let seed = 0; seed < SEEDS; seed++) {
    test(`under a random mix of them all, with seed ${seed}`, (t) =>
      beside(t, async (app) => {
        const [dice, left] = [new Dice(seed), Object.values(LOADS)];
        const next = () => left.splice(dice.below(left.length || 1), 1)[0];
        const client = async () => {
          for (let load; (load = next());) await load(app, `load-${left.length}`);
        };
        await Promise.all([client(), client(), client()]);
      }));
  }
});
