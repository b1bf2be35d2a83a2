// Writes a new release's stored data: RELEASE=0.2 npm test -- tests/stored/write.ts

import assert from "node:assert/strict";
import { cpSync, existsSync, globSync, mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { type Bot, startBot } from "../slack/bot.ts";
import { MENTION } from "../slack/workspace.ts";
import { type Conversation, never, quotaExhausted, signIn, stall, until } from "../support/index.ts";
import { imageBlock, png } from "../support/pictures.ts";
import { attach, calling, OPTIONS, replyTo } from "./world.ts";

const DATA = path.join(import.meta.dirname, process.env.RELEASE ?? assert.fail("set RELEASE"));
assert.ok(!existsSync(DATA), "what a release wrote is never written again");

/** It is written as if in 2020, so every timer in it is due on whatever day it is opened. */
const clockLag = Date.now() - Date.UTC(2020, 0, 1, 12);
const realNow = Date.now;
Date.now = () => realNow() - clockLag;

const having = (chat: Conversation, ...kinds: string[]) =>
  until(async () => {
    const { tasks = [] } = (await chat.request("GET", "/tasks")).body;
    return kinds.every((kind) => tasks.some((task: { kind: string }) => task.kind === kind));
  });

/** Every kind of entry and document that finished work leaves, and forks of it. */
async function history({ api, model }: Bot): Promise<void> {
  const chat = api.conversation("history");
  await chat.configure({ title: "Old times" });
  await chat.put("/mcp/issues", { read_only: true });
  await chat.answer([{ type: "text", text: "Look" }, imageBlock(await png("red"))], { request_id: "first" });
  await chat.answer(
    calling(
      ["write_todos", { items: [{ text: "Pack", status: "pending" }] }],
      ["write", { path: "notes.txt", content: "Kept" }],
      ["codemode", { code: 'await store.set("n", 7)' }],
      ["tool_search", { query: "count" }],
    ),
  );
  const approved = await chat.ask(calling(["refund", {}]));
  await chat.post(`/approvals/${(await chat.view()).approvals[0].id}`, { approved: true });
  await chat.wait(approved);
  await chat.ask("No credit");
  await chat.answer("Again", { rewind_to: (await chat.view()).last_seq - 2 });
  await chat.post("/reset", { note: "A fresh start" });
  await chat.answer("One");
  await chat.answer("Two");
  await chat.post("/compact", {});
  await until(async () => (await chat.entries("compaction")).length > 0);

  await (await chat.fork("fork")).answer("In the fork");
  await (await chat.fork("deleted")).delete();
  const params = { name: "pi_new_session", arguments: { cwd: "/notes" } };
  await api.request("POST", "/mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params });
  assert.deepEqual(model.refused, []);
}

/** Work that the kill will cut off, or that waits. */
async function pending(bot: Bot): Promise<void> {
  const { api, model, tools, worker, stored } = bot;
  const streaming = (await signIn(api, "ann")).conversation("ann~streaming");
  await streaming.submit("Hang on", { request_id: "cut" });
  await streaming.submit("Next", { request_id: "queued" });
  await stored(streaming, "Re: Hang on");

  for (const tool of ["lookup", "deploy"]) tools.on(tool, never);
  const script = 'await tools.count(); return models.text({ prompt: "Hang in a script" })';
  const calls = calling(
    ["lookup", {}],
    ["deploy", {}],
    ["refund", {}],
    ["locate", {}],
    ["codemode", { code: script }],
    ["subagent", { task: "Hang in a sub-agent" }],
  );
  await api.conversation("tools").submit(calls, { request_id: "calls" });
  await having(api.conversation("tools"), "everturn.warming", "client_tools.call");
  for (const said of ["Hang in a script", "Hang in a sub-agent"]) {
    await model.nextRequest(({ lastUserText }) => lastUserText === said);
  }

  const timers = api.conversation("timers");
  await timers.answer("One");
  await timers.answer("Two");
  await timers.put("/schedules/later", { prompt: "Wake up", in_seconds: 86_400 });
  await timers.post("/compact", { focus: "Hang" });

  const member = api.conversation("member");
  await member.configure({ project: "shop" });
  await member.answer(calling(["remember", { text: "We close on Fridays" }]));
  await member.answer(`Summarise this slowly ${"and at length ".repeat(80)}`);
  await model.nextRequest(({ lastUserText }) => lastUserText.includes("<record>"));

  const machine = await attach(bot, "machine", "vacant");
  await api.conversation("machine").submit(calling(["bash", { command: "make" }]), { request_id: "make" });
  await machine.asked();

  await api.conversation("exported").submit("Half imported", { append_only: true });
  const file = await api.conversation("exported").export();
  await api.conversation("exported").delete();
  await api.conversation("importing").post("/import?more=true", file.slice(0, -10));

  const parent = api.conversation("parent");
  await parent.submit("Hello", { append_only: true });
  const leaving = await parent.fork("leaving");
  await parent.delete();
  await worker.control("parent", "stall");
  leaving.delete().catch(() => {});
  await until(async () => (await leaving.request("GET")).status === 410);
}

/** One channel for each task of the bot's. */
async function slackTasks({ slack, at, settled }: Bot): Promise<void> {
  const hangs = ["chat.postEphemeral", "conversations.replies"];
  slack.intercept = ({ method, args }, perform) => {
    if (args.text === "Re: Refused") return { ok: false, error: "is_archived" };
    return hangs.includes(method) || args.text === "Stopped." || args.user === "UNEW" ? never() : perform();
  };
  const reminder = { name: "soon", prompt: "Refused", in_seconds: 0 };
  await slack.say("D100", "UANN", calling(["schedule", reminder]));
  await until(async () => (await at("D100").entries("chat.undelivered")).length > 0);
  await settled("D100");

  const root = await slack.say("C100", "UANN", `${MENTION} ${calling(["refund", {}])}`);
  await slack.click(await slack.saying(root, /^Approval/), "Approve", "UANN");
  await having(at(root), "chat.voice", "chat.bell", "chat.whisper");
  await slack.say("D100", "UANN", "stop");
  await having(at("D100"), "chat.notice");
  await slack.say(slack.write("C101", "UANN", "A thread"), "UANN", `${MENTION} Join us`);
  await having(at("C101"), "chat.handover");
  // Last, since the bot waits only seconds for a name.
  await slack.say("D101", "UNEW", "Who am I?");
}

/** Leaves out the runtime's own table of alarms, which holds the real time, and what is empty. */
function save(from: string): void {
  for (const file of globSync("*/*.sqlite", { cwd: from })) {
    {
      using database = new DatabaseSync(path.join(from, file));
      if (!database.prepare("SELECT 1 FROM sqlite_schema WHERE name GLOB 'everturn_*'").get()) continue;
      database.exec("PRAGMA wal_checkpoint(TRUNCATE)");
    }
    mkdirSync(path.join(DATA, path.dirname(file)), { recursive: true });
    cpSync(path.join(from, file), path.join(DATA, file));
  }
}

test("writes the stored data", async (t) => {
  const bot = await startBot(t, { ...OPTIONS, controlled: true, clockLag });
  bot.model.respond((request) => {
    const { lastUserText, system } = request;
    if (lastUserText === "No credit") return quotaExhausted();
    const hangs = /^(\[.*\] )?Hang|<record>/.test(lastUserText) || system.endsWith("Hang");
    return hangs ? [...replyTo(request), stall()] : replyTo(request);
  });
  await history(bot);
  await pending(bot);
  await slackTasks(bot);
  await bot.worker.kill();

  save(bot.worker.dataDir);
  writeFileSync(path.join(DATA, "slack.json"), `${JSON.stringify(bot.slack.messages)}\n`);
});
