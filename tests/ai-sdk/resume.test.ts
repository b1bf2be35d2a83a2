// Disconnects, reloads, restarts and Stop.

import assert from "node:assert/strict";
import { cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import { tmpdir } from "node:os";
import path from "node:path";
import { describe, test, type TestContext } from "node:test";
import {
  builtWorker,
  CONCURRENTLY,
  gate,
  inTurn,
  never,
  stall,
  startApp,
  text,
  toolCall,
  until,
  waitFor,
  words,
} from "../support/index.ts";
import { Page, post, userMessage } from "./page.ts";

async function startRestartable(t: TestContext) {
  const build = mkdtempSync(path.join(tmpdir(), "everturn-restartable-"));
  t.after(() => rmSync(build, { recursive: true }));
  cpSync(builtWorker("everturn-app"), build, { recursive: true });
  const entry = `import * as app from "./index.js";
    ${stripTypeScriptTypes(readFileSync(path.join(import.meta.dirname, "restartable.ts"), "utf8")).replace("export", "")}
    const { Conversation, fetch } = restartable(app);
    export { Conversation };
    export const Shared = app.Shared;
    export default { fetch };`;
  writeFileSync(path.join(build, "worker.js"), entry);
  // The runtime logs each reset as an uncaught error.
  const app = await startApp(t, { build, mayCrash: true });
  const restartObject = async () => {
    assert.match(await (await app.worker.fetch("/restart?id=chat")).text(), /restarted by a test/);
  };
  return { ...app, restartObject };
}

describe("an answer in flight", CONCURRENTLY, () => {
  test("outlives its client, and a reload resumes it with each word once", async (t) => {
    const { api, model } = await startApp(t);
    const [second, third] = [gate(), gate()];
    const deltas = [...words(5), waitFor(second), ...words(5, 5), waitFor(third), ...words(5, 10)];
    model.respond(inTurn("Earlier", [toolCall("lookup")], [text(deltas)]));
    const upTo = (count: number) => `assistant: lookup(output-available) ${words(count).join("")}`;
    const closed = new Page(api);
    await closed.say("One");
    void closed.sendMessage({ text: "Two" });
    await closed.shows(upTo(5));
    await closed.stop();

    second.open();
    const pages = [await Page.load(api), await Page.load(api)];
    assert.equal((await closed.history()).running, true);
    const resumed = pages.map((page) => page.resumeStream());
    await Promise.all(pages.map((page) => page.shows(upTo(10))));
    third.open();
    await Promise.all(resumed);
    for (const page of pages) {
      assert.deepEqual(page.lines, ["user: One", "assistant: Earlier", "user: Two", upTo(15)]);
      await page.assertMatchesHistory();
    }
    assert.equal(model.requests.length, 3);
  });

  test("is not there to resume in an idle or unknown chat", async (t) => {
    const { api, chat } = await startApp(t);
    const page = new Page(api);
    assert.equal((await page.route("GET", "stream")).status, 204);
    assert.equal((await page.route("POST", "stop")).status, 204);
    assert.equal((await chat.request("GET")).status, 404);
    await page.say("Hello");
    assert.equal((await page.route("GET", "stream")).status, 204);
  });

  test("is resumed after kill -9", async (t) => {
    const { api, chat, model, worker, stored } = await startApp(t);
    const more = gate();
    model.respond(
      inTurn([toolCall("deploy")], [text(["Lost words", stall()])], [text(["New ", waitFor(more), "words"])]),
    );
    const page = new Page(api);
    const sent = page.sendMessage({ text: "Go" });
    await page.shows("assistant: deploy(output-available) Lost words");
    await stored(chat, "Lost words");
    await worker.restart();
    await sent;
    assert.equal(page.status, "error");

    page.clearError();
    void page.resumeStream();
    await page.shows("assistant: deploy(output-available) New ");
    more.open();
    await page.settlesOn("assistant: deploy(output-available) New words");
    await page.assertMatchesHistory();
  });

  test("carries on in the same stream when the object restarts", async (t) => {
    const { api, chat, model, tools, restartObject, stored } = await startRestartable(t);
    tools.on("deploy", never);
    model.respond(
      inTurn(
        [text([...words(3), stall()])],
        [text([...words(2), stall()])],
        [text(words(4)), toolCall("deploy")],
        [text(words(2, 4))],
      ),
    );
    const page = new Page(api);
    const sent = page.say("Go");
    await page.shows("assistant: w0 w1 w2 ");
    await stored(chat, "w0 w1 w2 ");
    await restartObject();
    // This text is most likely cut off before it is stored.
    await page.shows("assistant: w0 w1 ");
    await restartObject();
    await tools.calls.next();
    await restartObject();
    await sent;

    assert.equal(page.lines[1], "assistant: w0 w1 w2 w3  deploy(output-error) w4 w5 ");
    assert.equal(page.posts.length, 1);
    await page.assertMatchesHistory();
  });

  test("ends when Stop is pressed anywhere, and stays stopped", async (t) => {
    const { api, model, worker } = await startApp(t);
    model.respond(inTurn([text(["Half", stall()])], "Next"));
    const page = new Page(api);
    const sent = page.say("Go");
    await page.shows("assistant: Half");
    assert.equal((await new Page(api).route("POST", "stop")).status, 204);
    await Promise.all([sent, model.requests[0].disconnected]);
    await page.assertMatchesHistory();

    await worker.restart();
    assert.equal((await page.route("GET", "stream")).status, 204);
    await page.say("Again");
    assert.deepEqual(page.lines, ["user: Go", "assistant: Half", "user: Again", "assistant: Next"]);
  });

  test("ends with an error when the conversation is deleted", async (t) => {
    const { api, chat, model } = await startApp(t);
    model.respond(() => [text(["Half", stall()])]);
    const page = new Page(api);
    const sent = page.sendMessage({ text: "Go" });
    await page.shows("assistant: Half");
    await chat.delete();
    await sent;
    assert.match(page.error!.message, /deleted/);
  });

  test("ends where another client's message steers the run", async (t) => {
    const { api, chat, model, tools } = await startApp(t);
    const [steered, more] = [gate(), gate()];
    tools.on("lookup", () => steered.then(() => "ok"));
    model.respond(inTurn([toolCall("lookup")], [text(["Both", waitFor(more)])]));
    const page = new Page(api);
    const sent = page.say("One");
    await tools.calls.next();
    await chat.submit("Two", { when_busy: "steer" });
    steered.open();
    await sent;

    const reloaded = await Page.load(api);
    void reloaded.resumeStream();
    await reloaded.shows("assistant: Both");
    more.open();
    await reloaded.settlesOn("assistant: Both");
    assert.deepEqual(reloaded.lines, [...page.lines, "user: Two", "assistant: Both"]);
  });

  test("is replayed whole from further back than a snapshot reaches", async (t) => {
    const { api, chat, model } = await startApp(t);
    model.respond(inTurn([toolCall("lookup")], "Found"));
    const body = { id: "chat", messages: [userMessage("m", "Go")] };
    const first = await post(api, body);
    for (let note = 0; note < 4; note++) await chat.submit("x".repeat(1_500_000), { append_only: true });
    assert.ok((await (await chat.socket("?after=1")).nextOf("snapshot")).next > 5);
    assert.deepEqual((await post(api, body)).chunks, first.chunks);
  });

  test("is kept alive while it is silent", async (t) => {
    const { api, model } = await startApp(t);
    model.respond(never);
    const body = JSON.stringify({ id: "chat", messages: [userMessage("m", "Go")] });
    const response = await api.server.fetch("/v1/chat", { method: "POST", headers: api.headers, body });
    let received = "";
    const sink = new WritableStream({ write: (piece) => void (received += piece) });
    response
      .body!.pipeThrough(new TextDecoderStream())
      .pipeTo(sink)
      .catch(() => {});
    await until(() => received.endsWith("\n\n:\n\n"));
  });
});
