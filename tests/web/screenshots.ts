// Stages a conversation and photographs it at both widths, light and dark, into target/screenshots.
// It also writes the README's picture.
//
//   npm test -- tests/web/screenshots.ts

import { test } from "node:test";
import sharp from "sharp";
import { inTurn, startApp, text, thinking, toolCall, usage } from "../support/index.ts";
import { openChat, PHONE } from "./browser.ts";

const PLAN = [
  "Find the failed checkouts",
  "Read the payment log",
  "Refund the double charge",
  "Write to support",
];
const todos = (done: number) =>
  toolCall("write_todos", {
    items: PLAN.map((step, index) => ({
      text: step,
      status: index < done ? "done" : index === done ? "in_progress" : "pending",
    })),
  });

const FINDING = `Order **A-1042** was charged twice. The client retried after a timeout, and made a new key for each attempt:

\`\`\`diff
- const key = crypto.randomUUID();
+ const key = \`charge-\${order.id}\`;
  await payments.charge(order.total, { idempotencyKey: key });
\`\`\``;

const EXPLANATION = `## Idempotency keys

A key lets a server tell a **retry** from a new request. See [the draft](https://example.com/draft).

1. The client picks a \`key\` once.
2. The server stores the result under it.
   - A repeat gets the stored result.

| Attempt | Key | Charged |
|---|---|--:|
| first | \`a1\` | $49.00 |
| retry | \`a1\` | $0.00 |

> Keep keys for at least a day.

\`\`\`rust
// One row for each key.
fn charge(key: &str, cents: u64) -> Result<Receipt> {
    store.get(key).unwrap_or_else(|| bank.charge(cents, "order"))
}
\`\`\`

![A diagram](https://example.com/diagram.png)`;

test("screenshots", async (t) => {
  const app = await startApp(t, { config: { extensions: ["todos", "subagent"], thinking: "high" } });
  const { api, chat, model, tools } = app;
  model.respond(() => [text(EXPLANATION)]);
  for (const question of ["Summarise yesterday's incidents", "Draft the release notes"]) {
    await api.conversation(question).answer(question);
  }
  const keys = api.conversation("keys");
  await keys.answer("Explain idempotency keys");
  await keys.fork("keys-1", { title: "With Postgres" });
  await keys.fork("keys-2", { title: "With Redis" });

  tools.on("lookup", () => "14:02:11 charge ch_81 49.00 timeout\n14:02:19 charge ch_82 49.00 ok");
  const billed = usage({ input: 2400, output: 310 });
  model.respond(
    inTurn(
      [thinking("The log should show whether both charges came from one checkout."), todos(0), billed],
      [toolCall("subagent", { task: "Read the payment log for order A-1042" }), billed],
      [toolCall("lookup", { id: "A-1042" }), billed],
      [text("There are two charges of **$49.00**, eight seconds apart."), billed],
      [todos(2), billed],
      [text(FINDING), toolCall("refund", { id: "ch_82", amount: "49.00 USD" }), billed],
    ),
  );
  await chat.configure({ title: "Double charge on checkout" });
  await chat.ask("A customer was billed twice for order A-1042. Find out why, and put it right.");

  const desktop = { viewport: { width: 1280, height: 880 } };
  for (const [device, profile] of Object.entries({ desktop, phone: PHONE })) {
    for (const colorScheme of ["light", "dark"] as const) {
      const ui = await openChat(t, app, { ...profile, colorScheme, conversation: "chat" });
      const shoot = (name: string) =>
        ui.page.screenshot({ path: `target/screenshots/${name}-${device}-${colorScheme}.png` });
      await ui.button("Approve").waitFor();
      await shoot("thread");
      await ui.button("Details").click();
      await ui.page.getByText("Answering").waitFor();
      const details = await shoot("details");
      if (device === "desktop" && colorScheme === "light") {
        await sharp(details).png({ palette: true, dither: 0 }).toFile("docs/chat.png");
      }
      await ui.button("Close details").click();
      for (const name of ["2 of 4 done", "subagent", "lookup", "Thinking"]) {
        await ui.page.locator("summary", { hasText: name }).click();
      }
      await ui.input.fill("Use the original card");
      await shoot("unfolded");
      if (device === "phone") await ui.button("Show conversations").click();
      await ui.list.getByText("With Redis").waitFor();
      await shoot("list");
      await ui.list.getByText("With Redis").click();
      await ui.thread.getByText("Forked from").waitFor();
      await shoot("markdown");
      await ui.page.keyboard.press("Control+Shift+O");
      await ui.page.getByText("What shall we work on?").waitFor();
      await shoot("new");
    }
  }
});
