// What a project's conversations share. The summaries' timing is tested in the simulator.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import {
  type AppOptions,
  assertRefused,
  CONCURRENTLY,
  type Conversation,
  MODEL_KEY,
  signIn,
  startApp,
  toolCall,
  until,
} from "./support/index.ts";

/** The model calls a tool when told `TOOL ARGUMENT`. */
async function startProjects(t: TestContext, options?: AppOptions) {
  const app = await startApp(t, options);
  app.model.respond(({ results, lastUserText }) => {
    const [, tool, value] = lastUserText.match(/(remember|forget|recall) (.*)/) ?? [];
    if (results.length > 0) return results[0].text;
    if (lastUserText.includes("<record>")) return "They spoke at length.";
    const field = { remember: "text", forget: "id", recall: "query" }[tool];
    return field ? [toolCall(tool, { [field]: value })] : "Noted";
  });
  const project = async (name = "shop") =>
    (await app.api.request("GET", `/v1/projects/${encodeURIComponent(name)}`)).body;
  return {
    ...app,
    project,
    summarized: (count: number) => until(async () => (await project()).summaries.length === count),
    async open(id: string, name = "shop") {
      await app.api.conversation(id).configure({ project: name });
      return app.api.conversation(id);
    },
    /** All that the model is sent when the conversation is next spoken to. */
    async sent(chat: Conversation) {
      await chat.answer("Hello");
      return String(app.model.requests.at(-1)!.rawBody);
    },
  };
}

describe("a project", CONCURRENTLY, () => {
  test("gives its notes and summaries to its new conversations, and to no others", async (t) => {
    const { open, sent, summarized, chat, worker, project } = await startProjects(t);
    await (await open("one")).answer(`remember Fridays, with ${MODEL_KEY}`);
    await (await open("two")).answer("The warehouse is in Bergen");
    await summarized(2);
    assert.ok(!JSON.stringify(await project()).includes(MODEL_KEY));
    await worker.restart();

    assert.match(await sent(await open("three")), /Note \w+, \d{4}-.*Fridays, with \[secret].*Bergen/);
    assert.doesNotMatch(await sent(await open("four", "shop/é")), /Fridays|Bergen/);
    assert.doesNotMatch(await sent(chat), /Fridays|Bergen|"remember"/);
  });

  test("loses a summary when gc deletes its conversation, and not with a copy", async (t) => {
    const { open, summarized, project, api } = await startProjects(t, {
      config: { memory: { idle_seconds: 1 } },
    });
    await (await open("old")).answer("The warehouse is in Bergen");
    await summarized(1);
    const exported = await api.server.fetch("/v1/conversations/old/export", { headers: api.headers });
    await api.conversation("copy").post("/import", await exported.text());
    await api.conversation("copy").delete();
    assert.equal((await project()).summaries.length, 1);
    await until(
      async () => (await api.request("POST", "/v1/gc", { older_than_seconds: 1 })).body.deleted.length,
    );
    assert.deepEqual((await project()).summaries, []);
  });

  test("has a long conversation summed up by an alarm, and counts the cost", async (t) => {
    const { open, project, worker } = await startProjects(t, { config: { memory: { idle_seconds: 3 } } });
    const chat = await open("long");
    await chat.answer("word ".repeat(500));
    await worker.restart();
    await until(async () => (await project()).summaries[0]?.text === "They spoke at length.");
    const [answer] = await chat.entries("assistant");
    const view = await chat.view();
    assert.ok(view.usage.cost_usd > answer.usage.cost_usd);
    assert.equal(view.status, "idle");
  });

  test("is open to view and delete, for the owner alone", async (t) => {
    const { api, open, project, summarized, sent, rowsHold } = await startProjects(t);
    for (const id of ["a", "b/1", "c"]) await (await open(id)).answer(`remember fact of ${id}`);
    await summarized(3);
    const [note] = (await project()).notes;
    const user = await signIn(api, "ada");
    for (const method of ["GET", "DELETE"]) {
      assertRefused(await user.request(method, "/v1/projects/shop"), 403, "forbidden");
    }
    assertRefused(await api.request("DELETE", "/v1/projects/shop/notes/%00"), 400, "invalid");

    assert.equal((await api.request("DELETE", `/v1/projects/shop/notes/${note.id}`)).status, 204);
    assert.equal((await api.request("DELETE", "/v1/projects/shop/summaries/b%2F1")).status, 204);
    await api.conversation("c").delete();
    await api.conversation("a").delete();
    const { notes, summaries } = await project();
    assert.deepEqual([notes.map(({ text }: any) => text), summaries], [["fact of b/1", "fact of a"], []]);
    assert.equal(await rowsHold("fact of c"), false);

    await api.request("DELETE", "/v1/projects/shop");
    assert.doesNotMatch(await sent(await open("new")), /fact of/);
  });

  test("loses a conversation's summary even when the configuration is wrong", async (t) => {
    const { open, summarized, redeploy, project } = await startProjects(t);
    const chat = await open("one");
    await chat.answer("Hello");
    await summarized(1);
    await redeploy({ config: { memory: { model: "nowhere:small" } } });
    assertRefused(await chat.request("PUT", "", {}), 500, "bad_config", /memory.model/);
    await redeploy({ config: { memory: { max_bytes: 1 } } });
    assertRefused(await chat.request("PUT", "", {}), 500, "bad_config", /memory.max_bytes/);
    await chat.delete();
    assert.deepEqual((await project()).summaries, []);
  });

  test("loses the summary of a conversation that retention deletes, and keeps its notes", async (t) => {
    const { api, open, summarized, redeploy, project } = await startProjects(t);
    await (await open("old")).answer("remember Fridays");
    await summarized(1);
    await redeploy({ config: { retention_days: 1 / 86_400 } });
    await until(async () => (await api.request("GET", "/v1/conversations")).body.conversations.length === 0);
    const { notes, summaries } = await project();
    assert.deepEqual([notes.length, summaries], [1, []]);
  });

  test("shares nothing with end users by default", async (t) => {
    const { api, open, sent, summarized, project } = await startProjects(t, { config: { project: "shop" } });
    await (await open("own")).answer("remember Our margin is 40%");
    await summarized(1);
    const ada = (await signIn(api, "ada")).conversation("ada~chat");
    const guest = (await signIn(api, "bob", { conversation: "room" })).conversation("room");
    const lurker = (await signIn(api, "cy", { conversation: "hall" })).conversation("hall");
    await lurker.submit("I live in Bergen", { append_only: true });

    for (const chat of [ada, guest, api.conversation("hall"), api.conversation("ada~chat")]) {
      assert.doesNotMatch(await sent(chat), /40%/);
      assert.doesNotMatch(await chat.answer("recall margin"), /40%/);
      assert.doesNotMatch(await chat.answer("remember I live in Bergen"), /Saved/);
      assert.deepEqual(
        (await chat.tasks()).filter(({ kind }) => kind.startsWith("memory")),
        [],
      );
    }
    assert.doesNotMatch(JSON.stringify(await project()), /Bergen|Hello/);
  });

  test("is read by end users, or added to, if the owner says so", async (t) => {
    const memory = { users_read: ["shop"], users_write: ["club:*"] };
    const { api, open, sent, project } = await startProjects(t, { config: { memory } });
    await (await open("own")).answer("remember We open at nine");
    await (await open("chair", "club:1")).answer("remember Dues are ten");
    await Promise.all([open("ada~shop"), open("ada~club", "club:1"), open("bob~club", "club:1")]);
    const [ada, bob] = [await signIn(api, "ada"), await signIn(api, "bob")];

    assert.match(await sent(ada.conversation("ada~shop")), /open at nine/);
    assert.match(await ada.conversation("ada~shop").answer("remember Mine"), /may not change/);
    const [dues] = (await project("club:1")).notes;
    await ada.conversation("ada~club").answer("remember Ada plays chess");
    assert.match(
      await ada.conversation("ada~club").answer(`forget ${dues.id}`),
      /only the notes that it saved/,
    );
    assert.match(await sent(bob.conversation("bob~club")), /from an end user.*Ada plays chess/);
    await until(async () => (await project("club:1")).summaries.some(({ id }: any) => id === "ada~club"));

    await api.request("DELETE", "/v1/users/ada");
    const left = await project("club:1");
    assert.doesNotMatch(JSON.stringify(left), /chess|ada~/);
    assert.deepEqual(left.notes, [dues]);
  });

  test("can have a daily budget, which all its conversations draw on", async (t) => {
    const config = { budgets: { "project:shop": { daily_usd: 0.000001 } } };
    const { open, project } = await startProjects(t, { config });
    await (await open("one")).answer("Hello");
    await until(async () => (await project()).today.usd > 0);

    const refused = await (await open("two")).ask("Hello");
    assert.deepEqual([refused.reason, refused.message.includes("project:shop")], ["budget", true]);
    await (await open("three", "lab")).answer("Hello");
    await (await open("four", "lab")).answer("Hello");
  });
});
