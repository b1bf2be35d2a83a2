// What reads a long history.

import assert from "node:assert/strict";
import { test } from "node:test";
import { commandFor } from "../../tests/cli/support.ts";
import { startApp } from "../../tests/support/index.ts";
import { openChat } from "../../tests/web/browser.ts";
import { fill } from "../history.ts";
import { build, time } from "./timing.ts";
import { calling } from "./tools.ts";

const SIZES: [number, number] = [100, 20_000];

test("histories", async (t) => {
  const app = await startApp(t, { build });
  const chatOf = (size: number) => app.api.conversation(`c${size}`);
  const each = (label: string, prepare: Parameters<typeof time>[3]) =>
    time(`${label}, 100 and 20,000 entries`, app.worker, SIZES, prepare);
  for (const size of SIZES) {
    await chatOf(size).submit("The needle", { append_only: true });
    await fill(chatOf(size), size);
    await chatOf(size).post("/reset", {});
  }
  await each("Chat page, until it shows", async (size) => {
    const { page, thread } = await openChat(t, app, { conversation: `c${size}` });
    const shown = () => thread.getByRole("article").last().waitFor();
    await shown();
    return () => page.reload().then(shown);
  });
  await each("AI SDK history", (size) => async () => {
    const { body } = await app.api.request("GET", `/v1/chat/c${size}/messages`);
    assert.ok(body.messages);
  });
  const { ok } = commandFor(t, app);
  await each("everturn export", (size) => () => ok("export", `c${size}`, "-o", `${size}.jsonl`));
  await each("everturn import", (size) => () => ok("import", `${size}.jsonl`, crypto.randomUUID()));
  await each("everturn doctor", (size) => () => ok("doctor", `c${size}`));
  await each("everturn ask", (size) => () => ok("ask", "-c", `c${size}`, "Hello"));
  await each("History search", (size) =>
    calling(app, `c${size}`, "search_history", { query: "NEEDLE" }, /The needle/),
  );
});
