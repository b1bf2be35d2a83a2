// Requests that once took an isolate past its memory, and others of their kind.

import assert from "node:assert/strict";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { type App, type Client, type Conversation, signIn, until } from "../support/index.ts";
import { imageBlock, png } from "../support/pictures.ts";

export const MIB = 1024 * 1024;

const zeros = (bytes: number) => `[${"0,".repeat(bytes / 2)}0]`;
const letters = (count: number) => Array.from({ length: count }, () => ({ type: "text", text: "a" }));
const times = <T>(count: number, make: (n: number) => Promise<T>) =>
  Promise.all(Array.from({ length: count }, (_, n) => make(n)));
const picture = imageBlock(Buffer.concat([await png("red")], 3 * MIB));
const LARGEST = [{ type: "text", text: "é".repeat(50_000) }, picture, picture, picture];

/** Sends a request as a client should: again, for as long as it is told to. Returns the status and the body. */
async function send(
  client: Client,
  method: string,
  path: string,
  body?: unknown,
  headers = {},
): Promise<[number, string]> {
  const text = typeof body === "string" ? body : JSON.stringify(body);
  return until(async () => {
    const sent = request(client.server.url + path, {
      method,
      headers: { ...client.headers, ...headers },
      agent: false,
    });
    // A refusal may close the connection while the body is still being written.
    const response = await new Promise<IncomingMessage | undefined>((resolve) =>
      sent
        .on("response", resolve)
        .on("error", () => resolve(undefined))
        .end(text),
    );
    const pieces = await response?.toArray().catch(() => undefined);
    if (response?.statusCode === 503)
      await sleep(1000 * Number(response.headers["retry-after"] ?? assert.fail("no Retry-After")));
    else if (pieces) return [response!.statusCode!, Buffer.concat(pieces).toString()] as [number, string];
    return undefined;
  });
}

async function expect(status: number, ...sent: Parameters<typeof send>): Promise<string> {
  const [actual, body] = await send(...sent);
  assert.equal(actual, status, body.slice(0, 500));
  return body;
}

async function answers({ api }: App, chat: Conversation, content: unknown): Promise<void> {
  await expect(202, api, "POST", `${chat.path}/messages`, { content, request_id: "ask" });
  assert.equal((await chat.wait({ id: "ask" })).status, "done");
}

const append = ({ api }: App, chat: Conversation, content: unknown, id: unknown = 0) =>
  expect(202, api, "POST", `${chat.path}/messages`, { content, append_only: true, request_id: `r${id}` });

async function unread({ api, worker }: App, path: string): Promise<IncomingMessage> {
  const [response] = await once(
    request(worker.url + path, { headers: api.headers, agent: false }).end(),
    "response",
  );
  return response.on("error", () => {});
}

/** Each is given a name for its conversations. */
export const LOADS: Record<string, (app: App, name: string) => Promise<unknown>> = {
  async "settings full of numbers"({ api }, name) {
    const [user, path] = [await signIn(api, "u"), `/v1/conversations/u~${name}`];
    await expect(200, user, "PUT", path, {});
    for (const bytes of [2.8 * MIB, 14 * MIB])
      await expect(413, user, "PUT", path, `{"title": ${zeros(bytes)}}`);
    await expect(413, api, "PUT", path, `{"title": ${zeros(MIB)}}`);
    await times(30, () => expect(400, user, "PUT", path, `{"title": ${zeros(60_000)}}`));
  },

  async "a large MCP ping"({ api }) {
    const ping = `{"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"a": ${zeros(3 * MIB)}}}`;
    await expect(403, await signIn(api, "u", { rights: ["signal"] }), "POST", "/mcp", ping);
    await expect(413, api, "POST", "/mcp", ping);
  },

  async "unsigned posts to Slack's route"({ api }) {
    const headers = {
      "x-slack-request-timestamp": String(Math.floor(Date.now() / 1000)),
      "x-slack-signature": `v0=${"0".repeat(64)}`,
    };
    await times(4, () => expect(413, api, "POST", "/slack/events", zeros(15 * MIB), headers));
    await times(60, () => expect(401, api, "POST", "/slack/events", zeros(MIB - 10), headers));
  },

  async "messages of many blocks"(app, name) {
    const chat = app.api.conversation(name);
    for (const count of [550_000, 60_000, 1001])
      await expect(413, app.api, "POST", `${chat.path}/messages`, { content: letters(count) });
    for (let n = 0; n < 100; n++) await append(app, chat, letters(1000), n);
    await answers(app, chat, "hi");
  },

  async "a long string where none belongs"({ api }, name) {
    const path = `/v1/conversations/${name}/messages`;
    for (const long of ["x".repeat(11 * MIB), "\u007f".repeat(15 * MIB), "\u0300".repeat(MIB)]) {
      for (const body of [{ append_only: long }, { [long]: 1 }, { content: [{ type: long }] }]) {
        const [status, refusal] = await send(api, "POST", path, body);
        assert.ok([400, 413].includes(status) && refusal.length < 20_000, `${status}`);
      }
    }
  },

  "five of the largest messages at once": (app, name) =>
    times(5, (n) => answers(app, app.api.conversation(`${name}-${n}`), LARGEST)),

  "the same from an AI SDK client": (app, name) => {
    const parts = Array.from({ length: 3 }, () => ({
      type: "file",
      url: `data:image/png;base64,${picture.data}`,
    }));
    return times(3, async (n) => {
      const body = { id: `${name}-${n}`, messages: [{ id: "m", role: "user", parts }] };
      assert.match(await expect(200, app.api, "POST", "/v1/chat", body), /"finish"/);
      await expect(200, app.api, "GET", `/v1/chat/${body.id}/messages`);
    });
  },

  "the same over sockets": (app, name) =>
    times(3, async (n) => {
      const chat = app.api.conversation(`${name}-${n}`);
      await until(async () => {
        const socket = await chat.socket().catch(() => undefined);
        socket?.send({ type: "submit", content: LARGEST, append_only: true, request_id: "r" });
        await socket?.next(({ type }) => type === "accepted" || type === "error").catch(() => {});
        socket?.close();
        return (await chat.request("GET", "/submissions/r")).status === 200;
      });
    }),

  "ten uploads and downloads at once": ({ api }, name) =>
    times(10, async (n) => {
      const path = `/v1/conversations/${name}-${n}/files/large`;
      await expect(200, api, "PUT", path, "x".repeat(8 * MIB));
      assert.equal((await expect(200, api, "GET", path)).length, 8 * MIB);
    }),

  async "event streams that nobody reads"(app, name) {
    const chat = app.api.conversation(name);
    const streams = await times(20, () => unread(app, `${chat.path}/events`));
    for (let n = 0; n < 20; n++) await append(app, chat, "x".repeat(MIB), n);
    for (const stream of streams) stream.destroy();
  },

  async "large pages that nobody reads"(app, name) {
    const chat = app.api.conversation(name);
    await append(app, chat, LARGEST);
    const pages = await times(12, (n) => unread(app, chat.path + (n % 2 ? "/entries" : "/export")));
    assert.ok((await expect(200, app.api, "GET", `${chat.path}/export`)).length > 12 * MIB);
    for (const page of pages) page.destroy();
  },

  async "large messages that wait in queues"(app, name) {
    const chats = Array.from({ length: 6 }, (_, n) => app.api.conversation(`${name}-${n}`));
    for (const chat of chats) {
      await chat.configure({});
      await chat.post("/pause");
      await append(app, chat, LARGEST);
    }
    await times(6, (n) => expect(200, app.api, "POST", `${chats[n].path}/resume`));
  },

  async "forks of a large context"(app, name) {
    const chat = app.api.conversation(name);
    for (let n = 0; n < 2; n++) await append(app, chat, LARGEST, n);
    await times(5, async (n) => answers(app, await chat.fork(`${name}-${n}`), "hi"));
  },

  "large answers from tools": (app, name) =>
    times(3, (n) => answers(app, app.api.conversation(`${name}-${n}`), "Call")),
};
