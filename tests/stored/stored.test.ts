// Data that an earlier build stored is read, and the work in it is finished.

import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import path from "node:path";
import { test } from "node:test";
import { startBot } from "../slack/bot.ts";
import { type Conversation, textOf, until } from "../support/index.ts";
import { kindsInSource, kindsStored } from "./kinds.ts";
import { APPROVER, attach, calling, DATA, OPTIONS, replyTo, SUMMARY } from "./world.ts";

/** Kinds that release 0.1 did not have. */
const ADDED_SINCE = ["chat.click", "crashed", "mcp.session"];

const holding = (chat: Conversation, kind: string, text: string) =>
  until(async () => (await chat.entries(kind)).some((entry) => textOf(entry).includes(text)));

test("the stored data of release 0.1", { concurrency: true }, async (t) => {
  const bot = await startBot(t, OPTIONS);
  const { api, model, tools, slack, worker } = bot;
  await worker.kill();
  cpSync(DATA, worker.dataDir, { recursive: true });
  const kinds = kindsStored(worker.dataDir);
  slack.restore(JSON.parse(readFileSync(path.join(DATA, "slack.json"), "utf8")));
  model.respond(replyTo);
  await worker.restart();
  const listed = async (): Promise<string[]> =>
    (await api.request("GET", "/v1/conversations")).body.conversations.map(({ id }: any) => id);
  const conversations = (await listed()).map((id) => api.conversation(id));
  // The runtime's alarms are not part of the data, so each is woken by a request.
  for (const chat of conversations) await chat.request("GET");

  const parts = {
    "has every kind that this build can store"() {
      assert.deepEqual(
        kindsInSource().filter((kind) => !kinds.has(kind) && !ADDED_SINCE.includes(kind)),
        [],
      );
    },

    async "keeps its history, documents, files and forks"() {
      const [chat, fork] = [api.conversation("history"), api.conversation("fork")];
      const { title, documents, usage } = await chat.view();
      assert.deepEqual([title, documents.todos.items[0].text], ["Old times", "Pack"]);
      assert.ok(usage.cost_usd > 0);
      assert.deepEqual((await chat.transcript()).slice(-8), [
        "user: Again",
        "assistant: Re: Again",
        "reset: A fresh start",
        "user: One",
        "assistant: Re: One",
        "user: Two",
        "assistant: Re: Two",
        `compaction: ${SUMMARY}`,
      ]);
      const errors = (await chat.entries("error")).map(({ error }) => error.code);
      assert.deepEqual(errors, ["model_error"]);
      assert.equal((await chat.wait({ id: "first" })).text, "Re: Look");
      const entries = await chat.entries();
      assert.deepEqual((await fork.entries()).slice(0, entries.length), entries);
      const reads = calling(["codemode", { code: 'return store.get("n")' }], ["read", { path: "notes.txt" }]);
      for (const it of [chat, fork]) assert.match(await it.answer(reads), /^7 \| .*Kept/s);
      assert.equal((await chat.get("/mcp")).servers.issues.read_only, true);
    },

    async "lists its MCP session"() {
      const params = { name: "pi_list_sessions", arguments: {} };
      const { body } = await api.request("POST", "/mcp", {
        jsonrpc: "2.0",
        id: 1,
        method: "tools/call",
        params,
      });
      assert.equal(body.result.structuredContent.sessions[0].cwd, "/notes");
    },

    async "answers what was cut off, and then what was queued"() {
      const chat = api.conversation("ann~streaming");
      await chat.wait({ id: "queued" });
      assert.deepEqual(
        (await chat.transcript()).map((line) => line.replace("[ann] ", "")),
        [
          "user: Hang on",
          "assistant (aborted): Re: Hang on",
          "assistant: Re: Hang on",
          "user: Next",
          "assistant: Re: Next",
        ],
      );
    },

    async "ends each kind of tool call"() {
      const chat = api.conversation("tools");
      const { approvals, documents } = await chat.view();
      await chat.post(`/approvals/${approvals[0].id}`, { approved: true });
      await chat.post(`/tasks/${Object.keys(documents.client_calls)[0]}/signals/client_result`, {
        output: "Oslo",
      });
      const [lookup, deploy, ...rest] = (await chat.wait({ id: "calls" })).text.split(" | ");

      assert.match(deploy, /interrupted by a restart/);
      const results = ["lookup ok", "refund ok", "Oslo", "Re: Hang in a script", "Re: Hang in a sub-agent"];
      assert.deepEqual([lookup, ...rest], results);
      assert.deepEqual([tools.callsTo("deploy"), tools.callsTo("count")], [[], []]);
    },

    async "fires its schedule, and compacts"() {
      await holding(api.conversation("timers"), "assistant", "Wake up");
      await holding(api.conversation("timers"), "compaction", SUMMARY);
    },

    async "brings a project's memory up to date"() {
      const project = async () => (await api.request("GET", "/v1/projects/shop")).body;
      await until(async () => (await project()).summaries[0]?.text === SUMMARY);
      assert.equal((await project()).notes[0].text, "We close on Fridays");
    },

    async "takes the result of a machine's job"() {
      const machine = await attach(bot, "machine", "resume");
      const done = { "everturn.content": [{ type: "text", text: "Built" }] };
      machine.send({ type: "news", job: (await machine.asked()).job, news: { done } });
      assert.equal((await api.conversation("machine").wait({ id: "make" })).text, "Built");
    },

    async "finishes a deletion, and erases an abandoned import"() {
      for (const id of ["leaving", "parent", "importing"]) {
        await until(async () => (await api.conversation(id).request("GET")).status === 404);
      }
    },

    async "says in Slack what it had yet to say, once"() {
      const [asking, joined] = ["C100", "C101"].map((id) => slack.messages.find((it) => it.channel === id)!);
      await slack.click(slack.posts(asking)[0], "Approve", APPROVER);
      await slack.saying(asking, /refund ok/);
      const [approval, ...answers] = await bot.settled(asking);

      assert.match(approval, /Approved by/);
      assert.deepEqual([answers, slack.whispers.length], [["refund ok"], 1]);
      assert.deepEqual((await bot.settled("D100")).slice(1), ["Stopped."]);
      assert.match((await bot.settled(joined)).join("\n"), /^Re: .*Join us$/);
      assert.match((await bot.settled("D101")).join("\n"), /^Re: .*Who am I\?$/);
    },
  };
  await Promise.all(Object.entries(parts).map(([name, part]) => t.test(name, part)));

  // The only tasks left are new ones, which will give today's leases back.
  for (const chat of conversations) {
    await until(async () => {
      const { tasks = [] } = (await chat.request("GET", "/tasks")).body;
      return tasks.every(({ kind, until }: any) => kind === "everturn.settlement" && until > Date.now());
    });
  }
  assert.equal(await bot.rowsHold("Half imported"), false);
});
