// Files, through the agent's tools and over HTTP.

import assert from "node:assert/strict";
import { once } from "node:events";
import { request } from "node:http";
import { describe, test, type TestContext } from "node:test";
import sharp from "sharp";
import {
  assertRefused,
  CONCURRENTLY,
  type Conversation,
  signIn,
  startApp,
  TOKEN,
  toolCall,
} from "./support/index.ts";

type Call = [tool: string, args: Record<string, unknown>];

/** The model makes the calls that a message lists, and answers with their results. */
async function startWorkspace(t: TestContext) {
  const app = await startApp(t, { config: { extensions: ["workspace"] } });
  app.model.respond(({ results, lastUserText }) =>
    results.length > 0
      ? JSON.stringify(results.map(({ text, images }) => text || `${images.length} image`))
      : (JSON.parse(lastUserText) as Call[]).map(([tool, args]) => toolCall(tool, args)),
  );
  const raw = (
    method: string,
    { path }: Conversation,
    file: string,
    body?: Uint8Array<ArrayBuffer> | string,
  ) =>
    app.worker.fetch(`${path}/files/${file}`, {
      method,
      body,
      headers: { authorization: `Bearer ${TOKEN}` },
    });
  return { ...app, raw };
}

const all = async (chat: Conversation, ...calls: Call[]): Promise<string[]> =>
  JSON.parse(await chat.answer(JSON.stringify(calls)));
const use = async (chat: Conversation, ...call: Call) => (await all(chat, call))[0];
const paths = async (chat: Conversation) => (await chat.get("/files")).files.map(({ path }: any) => path);

describe("a workspace", CONCURRENTLY, () => {
  test("is written, edited, listed and searched, and records each change", async (t) => {
    const { chat, model, worker } = await startWorkspace(t);
    await chat.configure({ environment: "workspace:/repo" });
    assert.equal(
      await use(chat, "write", { path: "src/a.txt", content: "one\ntwo\n三\n" }),
      "src/a.txt: created with 3 lines.",
    );
    await worker.restart();
    assert.equal(
      await use(chat, "edit", { path: "/repo/src/../src/a.txt", old_text: "two", new_text: "2\nII" }),
      "src/a.txt: 1 line replaced by 2 from line 2.",
    );
    await use(chat, "write", { path: "/repo2/b.txt", content: "One" });
    assert.deepEqual(
      await all(
        chat,
        ["read", { path: "src/a.txt", offset: 2, limit: 2 }],
        ["list", {}],
        ["grep", { pattern: "^one|三", path: "/", ignore_case: true }],
      ),
      [
        "2\nII\n\n[There are 4 lines. Go on with offset 4.]",
        "src/a.txt (13 bytes)\n",
        "src/a.txt:1: one\nsrc/a.txt:4: 三\n/repo2/b.txt:1: One\n",
      ],
    );
    assert.deepEqual((await chat.entries("everturn.file"))[1].data, {
      path: "/repo/src/a.txt",
      size: 13,
      summary: "1 line replaced by 2 from line 2",
    });
    assert.match(model.requests[0].system, /working directory is \/repo\./);
    assert.ok(!JSON.stringify(model.requests[0].tools).includes("bash"));
  });

  test("tells the model what is wrong, and changes nothing", async (t) => {
    const { chat, raw } = await startWorkspace(t);
    await raw("PUT", chat, "a.txt", "x x");
    await raw("PUT", chat, "b.bin", new Uint8Array([255, 216, 0]));
    const results = await all(
      chat,
      ["edit", { path: "a.txt", old_text: "x", new_text: "y" }],
      ["edit", { path: "a.txt", old_text: "z", new_text: "y" }],
      ["edit", { path: "none", old_text: "z", new_text: "y" }],
      ["read", { path: "b.bin" }],
      ["grep", { pattern: "(" }],
      ["write", { path: "/", content: "" }],
      ["write", { path: "a\tb", content: "" }],
    );
    [
      /2 times/,
      /not in the file/,
      /no file \/none/,
      /is binary/,
      /not valid/,
      /needs a name/,
      /control/,
    ].forEach((cause, index) => assert.match(results[index], cause));
    assert.equal((await chat.entries("everturn.file")).length, 2);
    await chat.configure({ environment: "laptop" });
    assert.match(await use(chat, "list", {}), /no environment "laptop"/);
  });

  test("keeps a Windows file's line ends and mark, and both of two edits in one response", async (t) => {
    const { chat, raw } = await startWorkspace(t);
    await raw("PUT", chat, "a.txt", "\ufeffone\r\ntwo\r\nthree\r\n");
    await all(
      chat,
      ["edit", { path: "a.txt", old_text: "one\ntwo", new_text: "1\n2" }],
      ["edit", { path: "a.txt", old_text: "three", new_text: "3\n4" }],
    );
    assert.equal(
      Buffer.from(await (await raw("GET", chat, "a.txt")).arrayBuffer()).toString(),
      "\ufeff1\r\n2\r\n3\r\n4\r\n",
    );
  });

  test("is seen by a fork as it was, even after the parent is deleted", async (t) => {
    const { api, chat, raw } = await startWorkspace(t);
    const content = async (of: Conversation, file: string) => (await raw("GET", of, file)).text();
    await raw("PUT", chat, "a.txt", "first");
    await raw("PUT", chat, "b.txt", "kept");
    const fork = await chat.fork("fork");
    await raw("PUT", chat, "a.txt", "the parent's");
    await raw("PUT", chat, "later.txt", "the parent's");
    assert.deepEqual([await paths(fork), await content(fork, "a.txt")], [["/a.txt", "/b.txt"], "first"]);

    await use(fork, "edit", { path: "a.txt", old_text: "first", new_text: "the fork's" });
    await fork.delete("/files/b.txt");
    const [early, late] = [await fork.fork("early", { at: 1 }), await fork.fork("late")];
    assert.deepEqual([await content(chat, "a.txt"), await content(chat, "b.txt")], ["the parent's", "kept"]);
    await chat.delete();
    await fork.delete();
    assert.deepEqual([await paths(early), await content(early, "a.txt")], [["/a.txt"], "first"]);
    assert.deepEqual([await paths(late), await content(late, "a.txt")], [["/a.txt"], "the fork's"]);
    assertRefused(await api.conversation("fork").request("GET", "/files"), 410, "gone");
  });

  test("takes and gives any bytes over HTTP, up to its limit, and only as a download", async (t) => {
    const { api, chat, raw } = await startWorkspace(t);
    const bytes = new Uint8Array(8 * 1024 * 1024).map((_, index) => index * 31);
    assert.deepEqual(await (await raw("PUT", chat, "big/d%C3%A9j%C3%A0.html", bytes)).json(), {
      path: "/big/déjà.html",
      size: bytes.length,
      seq: 1,
    });
    const download = await raw("GET", await chat.fork("fork"), "big/déjà.html");
    assert.deepEqual(
      [download.headers.get("content-type"), download.headers.get("content-disposition")],
      ["application/octet-stream", "attachment"],
    );
    assert.ok(Buffer.from(await download.arrayBuffer()).equals(bytes));
    const headers = { ...api.headers, "content-length": bytes.length + 1 };
    const tooLarge = request(`${api.server.url}${chat.path}/files/bigger`, {
      method: "PUT",
      headers,
      agent: false,
    });
    tooLarge.on("error", () => {}).write("x");
    assert.equal((await once(tooLarge, "response"))[0].statusCode, 413);
    tooLarge.destroy();
    assertRefused(await chat.request("GET", "/files/bigger"), 404, "not_found");
    assertRefused(
      await (
        await signIn(api, "u1", { conversation: "chat", rights: ["read"] })
      )
        .conversation()
        .request("PUT", "/files/x", "x"),
      403,
      "forbidden",
    );

    const picture = await sharp({ create: { width: 4, height: 4, channels: 3, background: "red" } })
      .png()
      .toBuffer();
    await raw("PUT", chat, "dot.png", new Uint8Array(picture));
    assert.equal(await use(chat, "read", { path: "dot.png" }), "1 image");
  });
});
