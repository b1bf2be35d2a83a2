// How costs grow. Each row has a figure at a small size and at a large one.

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import {
  Client,
  type SocketWatcher,
  startModel,
  TOKEN as TESTS_TOKEN,
  toolCall,
  ToolServer,
  variables,
} from "../../tests/support/index.ts";

import { type Options, Workerd } from "../../tests/support/workerd.ts";
import { fill } from "../history.ts";
import { cpu, percentile } from "../readings.ts";
import { AFTERMATH_MS, connect, PLAIN, rounds, turn } from "../turns/rig.ts";
import { everturn, TOKEN } from "../turns/systems.ts";
import { withMemoryRoute } from "../../tests/support/wasm-memory.ts";

export type Row = [label: string, small: number, large: number];
type Action = (index: number) => Promise<unknown>;

async function warmed(options: Options): Promise<Workerd> {
  const worker = await Workerd.start(options);
  await warm(worker);
  return worker;
}

async function warm(worker: Workerd): Promise<void> {
  const chats = await connect(everturn, worker, "warm", 5);
  await rounds(worker, chats, 20, PLAIN);
  chats.forEach((chat) => chat.close());
}

/** The median CPU of each action, taken in turns. */
async function compare(worker: Workerd, repeats: number, actions: Action[]): Promise<[number, number]> {
  const samples = actions.map((): number[] => []);
  for (let index = 0; index < repeats; index++) {
    for (const [which, action] of actions.entries()) {
      const before = cpu(worker);
      await action(index);
      await sleep(10);
      samples[which].push(cpu(worker) - before);
    }
  }
  return [percentile(samples[0], 0.5), percentile(samples[1], 0.5)];
}

async function inBatches(count: number, action: Action): Promise<void> {
  for (let first = 0; first < count; first += 20)
    await Promise.all(Array.from({ length: 20 }, (_, index) => action(first + index)));
}

export const scenarios: Record<string, (options: Options) => Promise<Row[]>> = {
  async history(options) {
    await using worker = await warmed(options);
    const both = [100, 100_000].map((size) => ({
      size,
      chat: new Client(worker, TOKEN).conversation(`c${size}`),
    }));
    for (const { size, chat } of both) {
      await fill(chat, size);
      await chat.post("/reset", {});
    }
    await sleep(AFTERMATH_MS);
    const oneTurn = async (id: string) => {
      const socket = await everturn.connect(worker, id);
      await turn(socket, PLAIN);
      socket.close();
    };
    const each = (repeats: number, action: (one: (typeof both)[0], index: number) => Promise<unknown>) =>
      compare(
        worker,
        repeats,
        both.map((one) => (index) => action(one, index)),
      );
    const sockets = new Map<string, Awaited<ReturnType<typeof everturn.connect>>>();
    for (const { chat } of both) sockets.set(chat.id, await everturn.connect(worker, chat.id));
    const turns = await each(21, ({ chat }) => turn(sockets.get(chat.id)!, PLAIN));
    const pages = await each(21, ({ chat, size }) => chat.get(`/entries?after=${size / 2}&limit=50`));
    const forks = await each(21, async ({ chat }, index) => {
      await chat.fork(`${chat.id}-${index}`);
      await oneTurn(`${chat.id}-${index}`);
    });
    const wakes: [number, number][] = [];
    for (let index = 0; index < 7; index++) {
      await sleep(AFTERMATH_MS);
      await worker.restart();
      await warm(worker);
      // The first conversation to read a reset also pays for compiling the code that does it.
      await oneTurn("c100-0");
      wakes.push(await each(1, ({ chat }) => oneTurn(chat.id)));
    }
    const wake = (which: number) =>
      percentile(
        wakes.map((pair) => pair[which]),
        0.5,
      );
    return [
      ["A turn, at 100 and 100,000 entries, CPU ms", ...turns],
      ["Waking, connecting and a turn, CPU ms", wake(0), wake(1)],
      ["A fork and its first turn, CPU ms", ...forks],
      ["A page of 50 entries, CPU ms", ...pages],
    ];
  },

  async stream(options) {
    await using worker = await warmed(options);
    const stream = (deltas: number) => async () =>
      turn(await everturn.connect(worker, crypto.randomUUID()), { deltas, width: 40, pauseMs: 1 });
    return [
      [
        "A stream of 1,000 and 10,000 deltas, CPU ms",
        ...(await compare(worker, 3, [stream(1000), stream(10_000)])),
      ],
    ];
  },

  async watchers(options) {
    await using worker = await warmed(options);
    const watched = (count: number) => async () => {
      const chat = new Client(worker, TOKEN).conversation(crypto.randomUUID());
      const [asker, watchers] = [await everturn.connect(worker, chat.id), [] as SocketWatcher[]];
      await inBatches(count, async () => watchers.push(await chat.socket()));
      await turn(asker, { deltas: 50, pauseMs: 20 });
      for (const watcher of watchers) await watcher.nextOf("settled").then(() => watcher.close());
      await sleep(AFTERMATH_MS);
    };
    const used = await compare(worker, 3, [watched(100), watched(1000)]);
    return [["100 and 1,000 watchers join, see a turn and leave, CPU ms", ...used]];
  },

  /** A script's calls are its child tasks. */
  async children({ build }) {
    const [model, tools] = [await startModel(), await ToolServer.start()];
    model.respond(({ results, lastUserText: code }) => results[0]?.text ?? [toolCall("codemode", { code })]);
    const vars = variables({ model, tools }, { config: { extensions: ["codemode", "time"] } });
    await using worker = await Workerd.start({ build, vars });
    const spawn = (count: number) => async () => {
      const code = `return (await Promise.all(Array.from({ length: ${count} }, () => tools.current_time({})))).length`;
      const chat = new Client(worker, TESTS_TOKEN).conversation(crypto.randomUUID());
      assert.equal(await chat.answer(code), String(count));
    };
    await spawn(1000)();
    return [["100 and 1,000 child tasks, CPU ms", ...(await compare(worker, 5, [spawn(100), spawn(1000)]))]];
  },

  async listing(options) {
    await using worker = await warmed(options);
    const api = new Client(worker, TOKEN);
    let count = 0;
    const listAll = async (wanted: number) => {
      await inBatches(wanted - count, () => api.conversation(crypto.randomUUID()).configure({}));
      count = wanted;
      // Thousands of objects would otherwise be evicted during the reading.
      await sleep(AFTERMATH_MS);
      await worker.restart();
      const action = async () => {
        let listed = 0;
        for (let cursor = ""; cursor !== null;) {
          const { body } = await api.request(
            "GET",
            `/v1/conversations?limit=200${cursor && `&cursor=${cursor}`}`,
          );
          [listed, cursor] = [listed + body.conversations.length, body.next && encodeURIComponent(body.next)];
        }
        assert.ok(listed >= wanted);
      };
      return (await compare(worker, 3, [action, action]))[1];
    };
    return [
      ["Listing all of 1,000 and 10,000 conversations, CPU ms", await listAll(1000), await listAll(10_000)],
    ];
  },

  async memory(options) {
    using build = withMemoryRoute(options.build!);
    await using worker = await warmed({ ...options, build: build.path });
    const read = async () => Number(await (await worker.fetch("/__memory")).text()) / 2 ** 20;
    const visit = async (prefix: string, script: typeof PLAIN & { pauseMs?: number }) => {
      const chats = await connect(everturn, worker, prefix, 200);
      await Promise.all(chats.map((chat) => turn(chat, script, " lorem ipsum".repeat(1000))));
      chats.forEach((chat) => chat.close());
      return read();
    };
    const readings = [await visit("live", { deltas: 500, pauseMs: 20 })];
    for (let wave = 0; wave < 10; wave++)
      readings.push(await sleep(12_000).then(() => visit(`${wave}-`, PLAIN)));
    console.error(readings);
    return [
      ["Wasm memory with 200 live conversations, and after 2,000 more, MiB", readings[0], readings[10]],
      ["The same, after 1,000 and 2,000 more, MiB", readings[5], readings[10]],
    ];
  },
};
