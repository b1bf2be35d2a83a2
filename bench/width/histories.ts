// What reads a long history.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startApp } from "../../tests/support/index.ts";
import { openChat } from "../../tests/web/browser.ts";
import { fill } from "../history.ts";
import { build, time } from "./timing.ts";
import { calling } from "./tools.ts";

const SIZES: [number, number] = [100, 50_000];

test("histories", async (t) => {
  const app = await startApp(t, { build });
  const chatOf = (size: number) => app.api.conversation(`c${size}`);
  const each = (label: string, prepare: Parameters<typeof time>[3]) =>
    time(`${label}, 100 and 50,000 entries`, app.worker, SIZES, prepare);
  for (const size of SIZES) {
    await chatOf(size).submit("The needle", { append_only: true });
    await fill(chatOf(size), size);
    await chatOf(size).post("/reset", {});
  }
  await each("Chat page, until it shows", async (size) => {
    const { page, thread } = await openChat(t, app, { conversation: `c${size}` });
    return () => page.reload().then(() => thread.getByRole("article").last().waitFor());
  });
  await each("AI SDK history", (size) => async () => {
    const { body } = await app.api.request("GET", `/v1/chat/c${size}/messages`);
    assert.ok(body.messages);
  });
  await each("History search", (size) =>
    calling(app, `c${size}`, "search_history", { query: "NEEDLE" }, /The needle/),
  );
});
