// Each scenario gets a fresh workerd, and returns figures by the name of their row. Lower is better in all.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { type Options, Workerd } from "../../tests/support/workerd.ts";
import { cpu, memory, percentile } from "../readings.ts";
import { bill, billed } from "./bill.ts";
import { AFTERMATH_MS, connect, lags, PLAIN, rounds, served, turn } from "./rig.ts";
import { now, type Script } from "./script.ts";
import { emptyObject, everturn, type System } from "./systems.ts";

export type Figures = Record<string, number>;
type Scenario = (system: System, options: Options) => Promise<Figures>;

const TOOL = { deltas: 200, calls: 3 };
const PACED = { deltas: 500, pauseMs: 20 };

async function warmed(system: System, options: Options, script: Script): Promise<Workerd> {
  const worker = await Workerd.start(options);
  const chats = await connect(system, worker, "warm", 3);
  await rounds(worker, chats, 10, script);
  chats.forEach((chat) => chat.close());
  return worker;
}

const throughput =
  (row: string, script: Script): Scenario =>
  async (system, options) => {
    await using worker = await warmed(system, options, script);
    const chats = await connect(system, worker, "c", 20);
    await sleep(AFTERMATH_MS);
    return { [row]: await rounds(worker, chats, 10, script) };
  };

export const scenarios: Record<string, Scenario> = {
  plain: throughput("Plain turn, CPU ms", PLAIN),
  tool: throughput("Tool turn, CPU ms", TOOL),

  async long(system, options) {
    await using worker = await Workerd.start(options);
    const chat = await system.connect(worker, "c");
    for (let index = 0; index < 100; index++)
      await turn(chat, { deltas: 4, width: 500 }, " lorem ipsum dolor sit".repeat(89));
    await sleep(AFTERMATH_MS);
    const warm = await rounds(worker, [chat], 20, PLAIN);
    chat.close();
    await worker.restart();
    const before = cpu(worker);
    const { id } = await turn(await system.connect(worker, "c"), PLAIN);
    await sleep(100);
    const cold = cpu(worker) - before;
    assert.ok((await served(id))[0].bytes > 400_000);
    return { "Turn with 400 KB of context, CPU ms": warm, "The same, first after a restart, CPU ms": cold };
  },

  async cold(system, options) {
    const [empty, extra] = [emptyObject(), []] as [Options, number[]];
    const start = async (chosen: Options) => {
      await using worker = await Workerd.start(chosen);
      assert.ok((await system.touch(worker, "c")).ok);
      return cpu(worker);
    };
    for (let index = 0; index < 5; index++) extra.push((await start(options)) - (await start(empty)));
    return { "Cold start over an empty object, CPU ms": percentile(extra, 0.5) };
  },

  async streams(system, options) {
    await using worker = await warmed(system, options, PLAIN);
    const idle = memory(worker);
    const chats = await connect(system, worker, "c", 200);
    let peak = 0;
    const [before, sampler] = [cpu(worker), setInterval(() => (peak = Math.max(peak, memory(worker))), 100)];
    const finished = await Promise.all(
      chats.map((chat, index) => sleep(index * 5).then(() => turn(chat, PACED))),
    );
    await sleep(AFTERMATH_MS);
    clearInterval(sampler);
    const used = cpu(worker) - before;
    const all = [];
    for (const one of finished) all.push(...(await lags(one)));
    return {
      "200 paced streams, CPU s": used / 1000,
      "The same, peak memory growth, MiB": peak - idle,
      "The same, delta to client p99, ms": percentile(all, 0.99),
    };
  },

  async latency(system, options) {
    await using worker = await warmed(system, options, PLAIN);
    const [chat, firsts] = [await system.connect(worker, "c"), [] as number[]];
    for (let index = 0; index < 5; index++)
      firsts.push((await lags(await turn(chat, { deltas: 20, pauseMs: 20 })))[0]);
    return { "First delta to client, ms": percentile(firsts, 0.5) };
  },

  /** Each turn is alone, with time after it, so that none shares an alarm or a listing update with another. */
  async rows(system, options) {
    await using worker = await Workerd.start({ ...options, metered: true });
    const chat = await system.connect(worker, "c");
    const shards = system === everturn ? Array.from({ length: 16 }, (_, shard) => `directory/${shard}`) : [];
    const measure = async (action: () => Promise<string[] | void>) => {
      const began = now();
      const names = (await action()) ?? ["c"];
      const seconds = (now() - began) / 1000;
      await sleep(AFTERMATH_MS);
      const [own, others] = [await billed(worker, names), await billed(worker, shards, "SHARED")];
      return { rows: own.rowsWritten, elsewhere: others.rowsWritten, usd: bill([own, others], seconds) };
    };
    const rowsOf = (script: Script) => measure(async () => void (await turn(chat, script)));
    await rowsOf(PLAIN);
    const [plain, tool, paced] = [await rowsOf(PLAIN), await rowsOf(TOOL), await rowsOf(PACED)];
    return {
      "Rows written with alarms, plain turn": plain.rows,
      "The same, in other objects": plain.elsewhere,
      "Rows written with alarms, tool turn": tool.rows,
      "Rows written with alarms, 10 s stream": paced.rows,
      ...(system.fork && { "Rows written to fork": (await measure(() => system.fork!(worker, "c"))).rows }),
      "Bill for a million plain turns, $": plain.usd,
      "Bill for a million tool turns, $": tool.usd,
      "Bill for a million 10 s streams, $": paced.usd,
    };
  },

  /** Only the model is watched, so no request can be what wakes the object. */
  async kill(system, options) {
    await using worker = await Workerd.start(options);
    const id = crypto.randomUUID();
    void turn(await system.connect(worker, "c"), PACED, "", id);
    await sleep(5200);
    await worker.kill();
    const began = now();
    await worker.restart();
    while ((await served(id)).length < 2 && now() < began + 150_000) await sleep(50);
    return { "Resumes by itself after kill -9, s": (((await served(id))[1]?.at ?? Infinity) - began) / 1000 };
  },
};
