// Clients that stop reading, or leave without a word, cost little and hold nobody up.

import assert from "node:assert/strict";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { connect } from "node:net";
import { text as readText } from "node:stream/consumers";
import { describe, test, type TestContext } from "node:test";
import { WebSocket } from "ws";
import {
  type App,
  assertRefused,
  atEnd,
  CONCURRENTLY,
  gate,
  HOSTS,
  startApp,
  text,
  textOf,
  TOKEN,
  until,
  using,
  waitFor,
  words,
} from "./support/index.ts";
import { imageBlock, png } from "./support/pictures.ts";

const MIB = 1024 * 1024;
const MOST_UNREAD = 16 * MIB;
/** More than that and the system's own buffers together. */
const FLOOD = 36;
const isSlow = Boolean(process.env.EVERTURN_SLOW_TESTS);

const start = (t: TestContext) => startApp(t, { controlled: true });
const sockets = ({ worker, chat }: App): Promise<number[]> => worker.control(chat.id, "sockets");

/** A response that nobody reads yet. */
async function unread({ worker, api }: App, path: string): Promise<IncomingMessage> {
  const sent = request(worker.url + path, { headers: api.headers, agent: false }).end();
  return (await once(sent, "response"))[0];
}

async function stuckSocket({ worker, api, chat }: App): Promise<WebSocket> {
  const socket = new WebSocket(`${worker.url}${chat.path}/events`, {
    headers: api.headers,
    perMessageDeflate: false,
  });
  await once(socket, "message");
  socket.pause();
  return socket;
}

/** Appends `FLOOD` MiB while a healthy watcher takes it all, and returns the most that a socket had unsent. */
async function flood(app: App): Promise<number> {
  const healthy = await app.chat.socket();
  let most = 0;
  for (let count = 0; count < FLOOD; count++) {
    await app.chat.submit("x".repeat(MIB), { append_only: true });
    await healthy.nextOf("entry");
    most = Math.max(most, ...(await sockets(app)));
  }
  return most;
}

/** Sends a request on a connection of its own, and returns that. */
function send({ worker, chat }: App, path: string, headers = "") {
  const connection = connect(worker.port, "127.0.0.1").on("error", () => {});
  const head = `host: 127.0.0.1\r\nauthorization: Bearer ${TOKEN}\r\n${headers}`;
  connection.write(`GET ${chat.path}${path} HTTP/1.1\r\n${head}\r\n`);
  return connection;
}

describe("a client that stops reading", CONCURRENTLY, () => {
  test("a WebSocket is closed, and can resume", async (t) => {
    const app = await start(t);
    const stuck = await stuckSocket(app);
    assert.ok((await flood(app)) < MOST_UNREAD + 2 * MIB);
    assert.equal((await sockets(app)).length, 1);

    let last = 0;
    stuck.on("message", (data) => (last = JSON.parse(String(data)).entry?.seq ?? last)).resume();
    const [code] = await once(stuck, "close");
    const { view, entries, next } = await (await app.chat.socket(`?after=${last}`)).nextOf("snapshot");
    assert.deepEqual([code, view.last_seq, entries.at(-1).seq, next], [4408, FLOOD, FLOOD, entries[0].seq]);
  });

  test("a WebSocket, but goes on sending, is closed too", async (t) => {
    const app = await start(t);
    const stuck = await stuckSocket(app);
    atEnd(t, () => stuck.terminate());
    // Each refusal repeats the request's id.
    const frame = JSON.stringify({ type: "submit", content: "Hi", request_id: "r".repeat(MIB) });
    for (let count = 0; count < FLOOD; count++) stuck.send(frame);

    await until(async () => (await sockets(app)).length === 0);
  });

  test("an event stream is cut off", async (t) => {
    const app = await start(t);
    const stuck = await unread(app, `${app.chat.path}/events`);
    await flood(app);
    await until(async () => (await sockets(app)).length === 1);

    assert.ok((await readText(stuck)).length < (FLOOD * MIB) / 2);
  });

  test("an AI SDK stream is cut off from the conversation, and catches up when it is read", async (t) => {
    const app = await startApp(t, { ...using(HOSTS.at(-1)!), controlled: true });
    const { chat, model } = app;
    // Each of these characters takes six bytes on the wire.
    const [flooded, answer] = [gate(), words(56).map((word) => word.padEnd(MIB / 32, "\u0001"))];
    const turns = answer.map(() => gate());
    const pieces = answer.flatMap((piece, index) => [waitFor(turns[index]), piece]);
    model.respond(() => [text([...pieces, waitFor(flooded), "The end"])]);
    await chat.configure({});
    await chat.post("/pause");
    const [submission, healthy] = [await chat.submit("Go"), await chat.socket()];
    const stuck = await unread(app, `/v1/chat/${chat.id}/stream`);
    await until(async () => (await sockets(app)).length === 2);
    await chat.post("/resume");
    // Piece by piece, so that some are still to be sent when the connection's buffers are full.
    for (const [index, turn] of turns.entries()) {
      turn.open();
      await healthy.next(({ text }) => text?.includes(`w${index} `));
    }
    for (const word of words(FLOOD * 2)) await chat.configure({ instructions: word.padEnd(MIB / 2, ".") });
    await until(async () => (await sockets(app)).length === 1);
    flooded.open();
    await chat.wait(submission);

    const chunks = (await readText(stuck)).match(/(?<=^data: ){.*/gm)!.map((line) => JSON.parse(line));
    assert.ok(chunks.map(({ delta }) => delta).join("") === `${answer.join("")}The end`);
  });

  test("is not confused with one that is sent the largest message", async (t) => {
    const { chat } = await start(t);
    const watchers = [await chat.socket(), await chat.stream()];
    const picture = imageBlock(Buffer.concat([await png("red")], 3 * MIB));
    await chat.submit([picture, picture, picture, { type: "text", text: "x".repeat(2 * MIB) }], {
      append_only: true,
    });
    await chat.submit("Next", { append_only: true });

    for (const watcher of watchers) await watcher.next(({ entry }) => entry && textOf(entry) === "Next");
  });
});

describe("a crowd", CONCURRENTLY, () => {
  test("of abandoned waits makes way for new ones", async (t) => {
    const app = await start(t);
    const { chat } = app;
    await chat.configure({});
    await chat.post("/pause");
    const path = "/submissions/r?wait=true";
    const post = chat.request("POST", "/messages?wait=true", { content: "Hi", request_id: "r" });
    await until(async () => (await sockets(app)).length === 1);
    const get = chat.request("GET", path);
    await until(async () => (await sockets(app)).length === 2);
    const abandoned = Array.from({ length: 1024 }, () => send(app, path));

    const { status, body } = await post;
    assert.deepEqual([status, body.status], [202, "queued"]);
    assertRefused(await get, 429, "too_many_sockets", /1024 waits/);
    assert.equal((await sockets(app)).length, 1024);
    for (const connection of abandoned) connection.destroy();
    const [watcher, waiting] = [await chat.socket(), chat.wait({ id: "r" })];
    await chat.post("/resume");
    assert.equal((await waiting).text, "Hi");
    await watcher.nextOf("settled");
    await until(async () => (await sockets(app)).length === 1);
  });

  test("of watchers is refused past its limit, and waits still work", { skip: !isSlow }, async (t) => {
    const app = await start(t);
    await app.chat.configure({});
    const key = Buffer.alloc(16).toString("base64");
    const upgrade = `connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\nsec-websocket-key: ${key}\r\n`;
    const crowd: ReturnType<typeof send>[] = [];
    atEnd(t, () => crowd.forEach((connection) => connection.destroy()));
    while (crowd.length < 4096) {
      const batch = Array.from({ length: 128 }, () => send(app, "/events", upgrade));
      crowd.push(...batch);
      for (const [head] of await Promise.all(batch.map((it) => once(it, "data"))))
        assert.match(`${head}`, / 101 /);
    }

    assertRefused(await app.chat.request("GET", "/events"), 429, "too_many_sockets", /4096 watchers/);
    assert.equal(await app.chat.answer("Hi"), "Hi");
    crowd[0].destroy();
    await until(() => app.chat.socket().catch(() => false));
  });

  test("of abandoned event streams is found out by the keep-alive", { skip: !isSlow }, async (t) => {
    const app = await start(t);
    (await app.chat.stream()).close();

    await until(async () => (await sockets(app)).length === 0);
  });
});
