// The client package against workerd.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import {
  Everturn,
  type LiveConversation,
  type LiveOptions,
  type LiveState,
  textOf,
  type Token,
  visibleEntries,
} from "../../web/client/src/index.ts";
import {
  type App,
  type AppOptions,
  atEnd,
  callThenReport,
  CONCURRENTLY,
  gate,
  inTurn,
  MODEL,
  pause,
  stall,
  startApp,
  text,
  TOKEN,
  toolCall,
  until,
  waitFor,
  words,
} from "../support/index.ts";
import { startLink } from "./link.ts";

const owner = ({ worker }: App) => new Everturn({ url: worker.url, token: TOKEN });

function follow(t: TestContext, url: string, options: LiveOptions & { token?: Token } = {}) {
  const live = new Everturn({ url, token: options.token ?? TOKEN }).conversation("chat").live(options);
  atEnd(t, () => live.close());
  return live;
}

/** The app, and a client that is connected through a link that can fail. */
async function startLinked(t: TestContext, options?: AppOptions & LiveOptions) {
  const app = await startApp(t, options);
  const link = await startLink(t, app);
  const live = follow(t, link.url, options);
  await reaches(live, "open");
  const goOffline = async () => {
    link.isUp = false;
    link.cut();
    await reaches(live, "reconnecting");
  };
  return { ...app, link, live, goOffline };
}

const reaches = (live: LiveConversation, connection: string) =>
  until(() => live.state.connection === connection);
const isIdle = ({ state }: LiveConversation) => state.view?.status === "idle" && state.unsent.length === 0;

/** What a page would show. */
function lines({ entries, text: inFlight }: LiveState): string[] {
  const messages = visibleEntries(entries, inFlight !== "").map(({ content }) => textOf(content));
  return [...messages, inFlight].filter(Boolean);
}

describe("the client", CONCURRENTLY, () => {
  test("makes HTTP calls, and throws the server's refusals", async (t) => {
    const app = await startApp(t);
    const everturn = owner(app);
    const chat = everturn.conversation("a/b ü?");
    assert.equal((await everturn.me()).owner, true);
    await assert.rejects(chat.view(), { name: "EverturnError", status: 404, code: "not_found" });
    assert.equal((await chat.configure({ title: "Hi" })).id, "a/b ü?");
    assert.equal((await chat.submit("one", { wait: true })).text, "one");

    app.model.respond(callThenReport(toolCall("refund")));
    const { id } = await chat.submit({ content: "two", request_id: "r/2" }, { wait: true });
    assert.ok((await chat.tasks()).some(({ status }) => status === "waiting"));
    await chat.decide((await chat.view()).approvals[0].id, { approved: true });
    assert.equal((await chat.submission(id, { wait: true })).text, "refund ok");

    assert.deepEqual((await chat.fork({ id: "fork", at: 1 })).parent, { id: chat.id, at: 1 });
    assert.equal((await chat.pause()).status, "paused");
    assert.equal((await chat.resume()).status, "idle");
    await chat.rewind({ to: 1 });
    const { last_seq } = await chat.reset({ note: "again" });
    const { entries } = await chat.entries({ after: last_seq - 2 });
    assert.deepEqual(
      entries.map(({ kind }) => kind),
      ["rewind", "reset"],
    );

    const first = await everturn.list({ limit: 1 });
    assert.deepEqual([first.conversations.length, typeof first.next], [1, "string"]);
    await everturn.conversation("fork").delete();
    assert.deepEqual(
      (await everturn.list()).conversations.map(({ title }) => title),
      ["Hi"],
    );
  });

  test("shows each word once while its socket keeps breaking", async (t) => {
    const { model, link, live } = await startLinked(t);
    const gates = [gate(), gate(), gate()];
    const whole = words(60).join("");
    const part = (index: number) => words(20, index * 20).flatMap((word) => [word, pause(15)]);
    model.respond(() => [text(gates.flatMap((held, index) => [waitFor(held), ...part(index)]))]);
    const seen = new Set<string>();
    live.subscribe((state) => seen.add(lines(state).slice(1).join("")));
    await live.send("Count");
    for (const [index, held] of gates.entries()) {
      held.open();
      await until(() =>
        lines(live.state)
          .at(-1)!
          .includes(`w${index * 20} `),
      );
      link.cut();
    }
    await until(() => isIdle(live));
    assert.deepEqual(lines(live.state), ["Count", whole]);
    assert.deepEqual(
      [...seen].filter((shown) => !whole.startsWith(shown)),
      [],
    );
  });

  test("after a kill the retry replaces the cut-off answer, and input arrives in order", async (t) => {
    const app = await startApp(t);
    const live = follow(t, app.worker.url);
    app.model.respond(
      inTurn([text(["first attempt ", stall()])], ({ lastUserText }) => `re ${lastUserText}`),
    );
    await live.send("one");
    await app.stored(app.chat, "first attempt");
    await app.worker.kill();
    const sent = Promise.all([live.send("two"), live.send("three")]);
    assert.deepEqual(
      live.state.unsent.map(({ content }) => content),
      ["two", "three"],
    );
    await app.worker.restart();
    await sent;
    await until(() => isIdle(live));
    assert.ok(live.state.entries.some(({ aborted }) => aborted));
    assert.deepEqual(lines(live.state), ["one", "re one", "two", "re two", "three", "re three"]);
  });

  test("replaces a socket that has gone silent, and its resend stores nothing twice", async (t) => {
    const { chat, link, live } = await startLinked(t, { heartbeatMs: 300 });
    link.deafen();
    const { id } = await live.send("Once");
    await until(() => isIdle(live));
    assert.deepEqual(
      (await chat.entries("user")).map(({ submission }) => submission),
      [id],
    );
    assert.deepEqual(lines(live.state), ["Once", "Once"]);
  });

  test("fills a gap that is too large for a snapshot, and loads older pages", async (t) => {
    const { chat, link, live, goOffline, worker } = await startLinked(t);
    await live.send({ content: "before", append_only: true });
    await goOffline();
    for (const digit of "01234") await chat.submit(digit.repeat(1_500_000), { append_only: true });
    link.isUp = true;
    await until(() => live.state.view?.last_seq === 6);
    const seqs = ({ state }: LiveConversation) => state.entries.map(({ seq }) => seq);
    assert.deepEqual(seqs(live), [1, 2, 3, 4, 5, 6]);

    const late = follow(t, worker.url);
    await reaches(late, "open");
    assert.equal(late.state.hasOlder, true);
    while (late.state.hasOlder) await Promise.all([late.loadOlder(1), late.loadOlder(1)]);
    assert.deepEqual(seqs(late), seqs(live));
  });

  test("keeps the server's view through documents, settings, the queue and a sub-agent", async (t) => {
    const { chat, model, tools, live } = await startLinked(t, {
      config: { extensions: ["todos", "subagent"] },
    });
    const agrees = async () => assert.deepEqual(live.state.view, await chat.view());
    const todos = (...steps: string[]) =>
      toolCall("write_todos", { items: steps.map((step) => ({ text: step, status: "pending" })) });
    const held = gate();
    tools.on("lookup", () => held.then(() => "found"));
    model.respond(
      inTurn(
        [todos("a", "b")],
        [todos("b")],
        [toolCall("subagent", { task: "Dig" })],
        [toolCall("lookup")],
        "Done",
      ),
    );
    await chat.configure({ title: "Named", project: "p" });
    await chat.configure({ project: null });
    await live.send("Plan");
    await tools.calls.next();
    await live.send("Next");
    await agrees();
    assert.deepEqual(live.state.view!.documents.todos, { items: [{ text: "b", status: "pending" }] });

    held.open();
    await until(() => isIdle(live));
    await agrees();
    assert.ok(live.state.view!.usage_by_model[MODEL].cost_usd > 0);
    assert.deepEqual(live.state.children.get(1)!.entries, (await chat.get("/children/1/entries")).entries);
  });

  test("a sub-agent's history and words catch up after a reconnection", async (t) => {
    const { model, link, live, goOffline } = await startLinked(t, { config: { extensions: ["subagent"] } });
    const [first, second] = [gate(), gate()];
    model.respond(
      inTurn(
        [toolCall("subagent", { task: "Dig" })],
        [waitFor(first), toolCall("lookup")],
        [text(["half ", waitFor(second), "whole"])],
        "Done",
      ),
    );
    await live.send("Go");
    await until(() => live.state.children.has(1));
    await live.loadChild(1);
    await goOffline();
    first.open();
    await model.nextRequest(({ results }) => results[0]?.text === "lookup ok");
    link.isUp = true;
    const child = () => live.state.children.get(1)!;
    await until(() => child().text === "half " && child().entries.some(({ kind }) => kind === "tool_result"));
    second.open();
    await until(() => isIdle(live));
    assert.deepEqual([child().text, textOf(child().entries.at(-1)!.content)], ["", "half whole"]);
  });

  test("a refused input rejects, and does not hold up the next", async (t) => {
    const { live } = await startLinked(t);
    const [refused, next] = [live.send(" "), live.send("Fine")];
    await assert.rejects(refused, { code: "invalid", message: /empty/ });
    await assert.rejects(live.send("x".repeat(17 << 20)), { code: "too_large" });
    await next;
    assert.deepEqual(live.state.unsent, []);
  });

  test("fetches a new token when its own expires, and fails if it cannot", async (t) => {
    const app = await startApp(t);
    const mint = (ttl_seconds: number) =>
      owner(app).createToken({ user: "u", conversation: "chat", ttl_seconds });
    const minted: Awaited<ReturnType<typeof mint>>[] = [];
    const token = async () => minted[minted.push(await mint(minted.length === 0 ? 1 : 600)) - 1].token;
    const live = follow(t, app.worker.url, { token });
    await reaches(live, "open");
    await until(() => Date.now() > minted[0].expires_at + 100);
    await live.send("Still here");
    assert.equal(minted.length, 2);

    const stale = follow(t, app.worker.url, { token: minted[0].token });
    await assert.rejects(stale.send("Lost"), { status: 401 });
    assert.deepEqual([stale.state.connection, stale.state.error?.status], ["failed", 401]);
  });

  test("with create: false it waits for the first input", async (t) => {
    const { chat, worker } = await startApp(t);
    const live = follow(t, worker.url, { create: false });
    await reaches(live, "missing");
    assert.equal((await chat.request("GET")).status, 404);
    await live.send("Hello");
    assert.equal((await chat.entries("user")).length, 1);
  });

  test("a token that may only read waits for the conversation to exist", async (t) => {
    const app = await startApp(t);
    const { token } = await owner(app).createToken({ user: "u", conversation: "chat", rights: ["read"] });
    const live = follow(t, app.worker.url, { token });
    await reaches(live, "missing");
    const { seq } = await app.chat.ask("Hello");
    await until(() => live.state.view?.last_seq === seq);
    assert.deepEqual(lines(live.state), ["Hello", "Hello"]);
  });

  test("says what is wrong with the configuration, and delivers once it is mended", async (t) => {
    const app = await startApp(t, { config: { modle: "x" } });
    const live = follow(t, app.worker.url);
    const sent = live.send("Hello");
    assert.match((await until(() => live.state.error)).message, /modle/);
    await app.redeploy({ config: {} });
    await sent;
    assert.equal(live.state.error, undefined);
  });

  test("does not bring back a conversation that was deleted while it was away", async (t) => {
    const { chat, link, live, goOffline } = await startLinked(t);
    await goOffline();
    await chat.delete();
    link.isUp = true;
    await assert.rejects(live.send("Late"), { code: "gone" });
    assert.equal(live.state.connection, "deleted");
    assert.equal((await chat.request("GET")).status, 404);
  });

  test("starts afresh when the id was used again while it was away", async (t) => {
    const { chat, link, live, goOffline } = await startLinked(t);
    await live.send({ content: "old", append_only: true });
    await goOffline();
    await chat.delete();
    await chat.answer("new");
    link.isUp = true;
    await reaches(live, "open");
    assert.deepEqual(lines(live.state), ["new", "new"]);
  });
});
