// One question and its answer, through each way in and each provider format.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Client as McpClient, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { post } from "../../tests/ai-sdk/page.ts";
import { startBot } from "../../tests/slack/bot.ts";
import { MENTION } from "../../tests/slack/workspace.ts";
import { type App, FORMATS, startApp, text, using, words } from "../../tests/support/index.ts";
import { prose } from "../history.ts";
import { type Action, build, time } from "./timing.ts";

const DELTAS: [number, number] = [20, 5000];

/** Each question opens a new conversation. */
function answers(label: string, app: App, ask: (id: string) => Promise<string>): Promise<void> {
  return time(`${label}, answer of 20 and 5,000 deltas`, app.worker, DELTAS, (size): Action => {
    app.model.respond(() => [text(words(size))]);
    return async () => assert.match(await ask(crypto.randomUUID()), new RegExp(`w${size - 1}\\b`));
  });
}

test("interfaces", async (t) => {
  const app = await startApp(t, { build });
  const { api } = app;
  await answers("HTTP", app, (id) => api.conversation(id).answer("Hello"));
  await answers("WebSocket", app, async (id) => {
    const watcher = await api.conversation(id).socket();
    watcher.send({ type: "submit", content: "Hello" });
    await watcher.nextOf("settled").finally(() => watcher.close());
    return watcher.text;
  });
  await answers("Server-sent events", app, async (id) => {
    const watcher = await api.conversation(id).stream();
    await api.conversation(id).submit("Hello");
    await watcher.nextOf("settled").finally(() => watcher.close());
    return watcher.text;
  });
  await answers("AI SDK", app, async (id) => {
    const messages = [{ id: "m", role: "user", parts: [{ type: "text", text: "Hello" }] }];
    const { chunks } = await post(api, { id, trigger: "submit-message", messages });
    return chunks.map(({ delta }) => delta ?? "").join("");
  });
  const mcp = new McpClient(
    { name: "bench", version: "1" },
    { versionNegotiation: { mode: { pin: "2026-07-28" } } },
  );
  const requestInit = { headers: api.headers };
  await mcp.connect(new StreamableHTTPClientTransport(new URL("/mcp", app.worker.url), { requestInit }));
  const call = async (name: string, args: object): Promise<any> =>
    (await mcp.callTool({ name, arguments: { ...args } })).structuredContent;
  await answers("MCP server", app, async () => {
    const { sessionId } = await call("pi_new_session", {});
    return (await call("pi_prompt", { sessionId, text: "Hello" })).text;
  });
  await mcp.close();
});

test("Slack", async (t) => {
  const bot = await startBot(t, { build });
  await answers("Slack mention", bot, async (id) => {
    const root = await bot.slack.say(`C${id.slice(0, 8).toUpperCase()}`, "U1", `${MENTION} Hello`);
    return (await bot.settled(root)).join(" ");
  });
});

for (const host of FORMATS) {
  test(host.title, async (t) => {
    const app = await startApp(t, { ...using(host), build });
    await answers(host.title, app, (id) => app.api.conversation(id).answer("Hello"));
    app.model.respond(() => "Done");
    await time(`${host.title}, context of 2 KB and 200 KB`, app.worker, [1, 100], async (size) => {
      const chat = app.api.conversation(`context-${size}`);
      for (let index = 0; index < size; index++) await chat.answer(prose(1800, index));
      return () => chat.answer("Hello");
    });
  });
}
