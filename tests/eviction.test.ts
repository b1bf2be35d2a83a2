// An object is evicted while the Worker in front of it, and its clients, stay connected.

import assert from "node:assert/strict";
import { globSync } from "node:fs";
import path from "node:path";
import { describe, test, type TestContext } from "node:test";
import { convertV4MiniflareOptions, Miniflare } from "miniflare";
import { atEnd, builtWorker, Client, CONCURRENTLY, startMocks, TOKEN, variables } from "./support/index.ts";

async function start(t: TestContext) {
  const mocks = await startMocks(t);
  const build = builtWorker("everturn-app");
  const wasm = globSync("*.wasm", { cwd: build }).map((file) => ["CompiledWasm", file] as const);
  const scripts = new Set(["worker.js", ...globSync("**/*.js", { cwd: build })]);
  const modules = [...[...scripts].map((file) => ["ESModule", file] as const), ...wasm];
  const miniflare = new Miniflare(
    convertV4MiniflareOptions({
      name: "app",
      host: "127.0.0.1",
      cf: false,
      telemetry: { enabled: false },
      compatibilityDate: "2026-12-01",
      modulesRoot: build,
      modules: modules.map(([type, file]) => ({ type, path: path.join(build, file) })),
      bindings: variables(mocks) as Record<string, string>,
      durableObjects: {
        CONVERSATIONS: { className: "Conversation", useSQLite: true },
        SHARED: { className: "Shared", useSQLite: true },
      },
    }),
  );
  atEnd(t, () => miniflare.dispose());
  const url = (await miniflare.ready).origin;
  const chat = new Client({ url, fetch: (target, init) => fetch(url + target, init) }, TOKEN).conversation();
  const evict = (webSockets: "hibernate" | "close") =>
    miniflare.unsafeEvictDurableObject("app", "Conversation", { name: chat.id, webSockets });
  return { ...mocks, chat, evict };
}

describe("across an eviction", CONCURRENTLY, () => {
  test("sockets and event streams carry on, with no second snapshot", async (t) => {
    const { chat, evict } = await start(t);
    const [socket, stream] = [await chat.socket(), await chat.stream()];
    for (const content of ["a ", "b ", "c "]) {
      await evict("hibernate");
      socket.send({ type: "submit", content });
      for (const watcher of [socket, stream]) await watcher.nextOf("settled");
    }

    for (const watcher of [socket, stream]) {
      assert.equal(watcher.text, "a b c ");
      assert.deepEqual(watcher.entries, await chat.entries());
    }
  });

  test("an alarm wakes the object, and its sockets see the run", async (t) => {
    const { chat, evict } = await start(t);
    const socket = await chat.socket();
    await chat.put("/schedules/soon", { prompt: "Wake up", in_seconds: 3 });
    await evict("hibernate");

    assert.equal((await socket.nextOf("settled")).submission.text, "Wake up");
  });

  for (const webSockets of ["hibernate", "close"] as const) {
    test(`?wait=true is answered though the object's sockets ${webSockets}`, async (t) => {
      const { chat, evict } = await start(t);
      await chat.configure({});
      await chat.post("/pause");
      const answer = chat.answer("Hello");
      for (let evictions = 0; evictions < 3; evictions++) {
        await chat.viewWhen(({ submissions }) => submissions.length === 1);
        await evict(webSockets);
      }
      await chat.post("/resume");

      assert.equal(await answer, "Hello");
    });
  }

  test("an event stream ends when its socket is closed, and resumes from its last id", async (t) => {
    const { chat, evict } = await start(t);
    const first = await chat.stream();
    await chat.answer("One");
    await first.nextOf("settled");
    await evict("close");
    await first.ended();
    await chat.answer("Two");
    const second = await chat.stream("", { "last-event-id": first.lastEventId });
    await second.nextOf("snapshot");

    assert.deepEqual([...first.entries, ...second.entries], await chat.entries());
  });
});
