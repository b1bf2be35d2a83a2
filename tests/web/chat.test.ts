// The page in Chromium, against workerd.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import sharp from "sharp";
import {
  callThenReport,
  gate,
  httpError,
  inTurn,
  type Responder,
  shown,
  stall,
  startApp,
  text,
  thinking,
  TOKEN,
  toolCall,
  until,
  usage,
  waitFor,
} from "../support/index.ts";
import { IN_CHROMIUM, openChat, PHONE } from "./browser.ts";
import { HOSTILE, HOSTILE_HTML } from "./hostile.ts";

const reply: Responder = ({ lastUserText }) => `Re: ${lastUserText}`;

describe("the web chat", IN_CHROMIUM, () => {
  test("the link signs in, and two browsers see the same answer stream", async (t) => {
    const app = await startApp(t, { config: { thinking: "high" } });
    const rest = gate();
    app.model.respond(inTurn([thinking("Hmm"), text(["One **two** ", waitFor(rest), "three"])], reply));
    const first = await openChat(t, app);
    await first.input.waitFor();
    assert.equal(first.page.url(), `${app.worker.url}/`);
    assert.deepEqual((await app.api.request("GET", "/v1/conversations")).body.conversations, []);
    await first.say("Count");
    await first.shows("Count", "One two");

    const second = await openChat(t, app);
    await second.list.getByRole("link", { name: "Count" }).click();
    await second.shows("Count", "One two");
    rest.open();
    await second.say("Thanks");
    for (const ui of [first, second]) await ui.shows("Count", "One two three", "Thanks", "Re: Thanks");
    assert.equal(await first.thread.locator("strong").innerText(), "two");
    assert.equal(await first.thread.getByText("Hmm").count(), 0);
    await first.thread.getByText("Thinking").click();
    await first.thread.getByText("Hmm").waitFor();

    await first.button("Details").click();
    await first.page.getByLabel("Title").fill("Renamed");
    await first.page.keyboard.press("Enter");
    await second.page.getByRole("heading", { name: "Renamed" }).waitFor();
    await first.button("Delete conversation").click();
    await first.button("Delete for good?").click();
    await second.page.getByText("This conversation was deleted.").waitFor();
    for (const ui of [first, second]) await ui.list.getByText("Renamed").waitFor({ state: "detached" });
  });

  test("forks from a message, edits and regenerates", async (t) => {
    const app = await startApp(t);
    app.model.respond(reply);
    for (const question of ["Alpha", "Beta"]) await app.chat.answer(question);
    const ui = await openChat(t, app, { conversation: "chat" });
    await ui.act("Re: Alpha", "Fork from here");
    await ui.thread.getByText("Forked from").waitFor();
    await ui.say("Gamma");
    await ui.shows("Alpha", "Re: Alpha", "Gamma", "Re: Gamma");
    const fork = ui.list.locator("li:has(> a[href='#c=chat']) li > [aria-current]");
    assert.equal(await fork.innerText(), "Re: Alpha");

    await ui.page.goBack();
    await ui.shows("Alpha", "Re: Alpha", "Beta", "Re: Beta");
    app.model.respond(inTurn("Second try", reply));
    await ui.act("Re: Beta", "Regenerate");
    await ui.shows("Alpha", "Re: Alpha", "Beta", "Second try");
    await ui.act("Beta", "Edit");
    await ui.page.getByLabel("Edited message").fill("Delta");
    await ui.button("Save").click();
    await ui.shows("Alpha", "Re: Alpha", "Delta", "Re: Delta");
    assert.deepEqual(shown(app.model.requests.at(-1)!), [
      "user: Alpha",
      "assistant: Re: Alpha",
      "user: Delta",
    ]);
  });

  test("approves and denies, on a phone", async (t) => {
    const app = await startApp(t);
    app.model.respond(callThenReport(toolCall("refund", { id: `order-${"7".repeat(200)}` })));
    const ui = await openChat(t, app, PHONE);
    const ask = async () => {
      await ui.input.fill("Refund it");
      await ui.button("Send").tap();
      await ui.page.getByRole("region", { name: "Approval for refund" }).getByText("order-777").waitFor();
    };
    await ask();
    const overflows = (frame: Element) => frame.scrollWidth > frame.clientWidth || frame.clientWidth > 390;
    assert.equal(await ui.thread.evaluate(overflows), false);
    assert.equal(app.tools.calls.all.length, 0);
    await ui.button("Approve").tap();
    await ui.shows("Refund it", "refund ok");

    await ask();
    await ui.page.getByLabel("Reason for denying").fill("Already paid back");
    await ui.button("Deny").tap();
    await ui.thread.locator(".markdown", { hasText: "Already paid back" }).waitFor();
    await ui.thread.getByRole("img", { name: "denied" }).tap();
    await ui.thread.getByText("Denied by owner").waitFor();
    assert.equal(app.tools.calls.all.length, 1);

    await ui.button("Show conversations").tap();
    await ui.list.getByRole("link", { name: "New chat" }).tap();
    await ui.list.waitFor({ state: "detached" });
  });

  test("rides out a kill in mid-answer, and delivers what was typed meanwhile once", async (t) => {
    const app = await startApp(t);
    const rest = gate();
    app.model.respond(
      inTurn([text(["alpha beta ", stall()])], [text(["alpha ", waitFor(rest), "beta gamma"])], reply),
    );
    const ui = await openChat(t, app, { conversation: "chat" });
    await ui.say("Recite");
    await ui.shows("Recite", "alpha beta");
    await app.stored(app.chat, "alpha beta");
    await app.worker.kill();
    await ui.page.getByText("Reconnecting").waitFor();
    await ui.say("Typed while down");
    await ui.thread.getByText("Will be sent when connected").waitFor();

    await app.worker.restart();
    await ui.thread.getByText("Queued").waitFor();
    await ui.shows("Recite", "alpha", "Typed while down");
    rest.open();
    await ui.shows("Recite", "alpha beta gamma", "Typed while down", "Re: Typed while down");
    assert.equal((await app.chat.entries("user")).length, 2);
  });

  test("resends unconfirmed input after a reload, under the same request id", async (t) => {
    const app = await startApp(t);
    const ui = await openChat(t, app);
    const submitted: string[] = [];
    let isSwallowing = true;
    await ui.page.routeWebSocket(/events/, (socket) => {
      const server = socket.connectToServer();
      socket.onMessage((frame) => {
        if (frame !== "ping") submitted.push(JSON.parse(String(frame)).request_id);
        if (!isSwallowing) server.send(frame);
      });
    });
    await ui.input.waitFor();
    await ui.page.reload();
    await ui.say("Do not lose this");
    await until(() => submitted.length > 0);
    await ui.page.goto("about:blank");
    isSwallowing = false;
    await ui.page.goto(app.worker.url);
    await ui.list.getByRole("link", { name: "Do not lose this" }).click();
    await ui.shows("Do not lose this", "Do not lose this");
    const stored = await app.api.conversation(ui.id).entries("user");
    assert.deepEqual(
      stored.map(({ submission }) => submission),
      [submitted[0]],
    );
  });

  test("steers, queues and stops, and offers another try after a failure", async (t) => {
    const app = await startApp(t);
    const held = gate();
    app.tools.on("lookup", () => held.then(() => "found"));
    app.model.respond(
      inTurn([toolCall("lookup")], [text(["Working ", stall()])], httpError(400, "Nope"), "Better"),
    );
    const ui = await openChat(t, app);
    await ui.say("Start");
    await ui.thread.getByRole("img", { name: "running" }).waitFor();
    for (const [action, message] of Object.entries({ Queue: "Later", Steer: "Go left" })) {
      await ui.input.fill(message);
      await ui.button(action).click();
    }
    await ui.thread.getByText("Queued").nth(1).waitFor();
    held.open();
    await ui.shows("Start", "Go left", "Working", "Later");

    await ui.button("Stop").click();
    await ui.thread.getByText("Stopped").waitFor();
    await app.model.requests[1].disconnected;
    await ui.shows("Start", "Go left", "Working");
    assert.equal(await ui.input.inputValue(), "Later");

    await ui.button("Send").click();
    await ui.thread.getByText(/Nope/).waitFor();
    await ui.button("Try again").click();
    await ui.shows("Start", "Go left", "Working", "Later", "Better");
  });

  test("shows a sub-agent under its call, with todos, live tasks and cost per model", async (t) => {
    const agents = { scout: { description: "Looks around", model: "anthropic:claude-haiku-4-5" } };
    const models = { [agents.scout.model]: { price: { input: 1, output: 1 } } };
    const app = await startApp(t, { config: { extensions: ["todos", "subagent"], agents, models } });
    const rest = gate();
    app.model.respond(
      inTurn(
        [toolCall("write_todos", { items: [{ text: "Survey", status: "in_progress" }] })],
        [toolCall("subagent", { task: "Look north", agent: "scout" })],
        [
          text(["Hills ", waitFor(rest), "and a river"]),
          usage({ input: 100_000, output: 50_000, cacheWrite: 0 }),
        ],
        "All done",
      ),
    );
    const ui = await openChat(t, app);
    await ui.say("Explore");
    await ui.page.getByText("0 of 1 done").click();
    assert.equal(await ui.page.getByRole("list", { name: "To-do list" }).innerText(), "Survey");
    const unfold = () => ui.thread.locator("summary", { hasText: "Look north" }).click();
    const subAgent = ui.thread.getByRole("region", { name: "Sub-agent" });
    await unfold();
    await subAgent.getByText("Hills", { exact: true }).waitFor();
    await ui.button("Details").click();
    const tasks = ui.page.getByRole("region", { name: "Tasks" });
    await tasks.getByText("Sub-agent").waitFor();

    rest.open();
    await tasks.getByText("Nothing is running.").waitFor();
    const costs = ui.page.getByRole("region", { name: "Cost" }).getByRole("listitem");
    await costs.filter({ hasText: /^claude-haiku-4-5\$0\.15100K in/ }).waitFor();
    await costs.filter({ hasText: /^claude-sonnet-5-6\$0\.0/ }).waitFor();
    await ui.page.reload();
    await unfold();
    await subAgent.getByText("Hills and a river").waitFor();
  });

  test("text from models, tools and users stays text, and loads nothing", async (t) => {
    const app = await startApp(t, { config: { thinking: "high" } });
    const remote = app.tools.url("leak");
    const html = HOSTILE_HTML.replaceAll("REMOTE", remote);
    app.tools.on("lookup", () => html);
    const answers = HOSTILE.map((markdown) => markdown.replaceAll("REMOTE", remote));
    app.model.respond(inTurn([thinking(html), toolCall("lookup", { id: html })], ...answers));
    await app.chat.configure({ title: html });
    for (const _ of answers) await app.chat.answer(html, { author: "<b>x</b>" });

    // The markup must be harmless by itself, with the policy as a second line of defence.
    const ui = await openChat(t, app, { conversation: "chat", bypassCSP: true });
    await ui.thread.getByText("The end").waitFor();
    for (const summary of await ui.thread.locator("summary").all()) await summary.click();
    assert.equal(await ui.thread.locator(".output").innerText(), html);
    const active = "script, img, iframe, style, link, object, embed, form, video, b, [onerror], [onclick]";
    assert.equal(await ui.page.locator("body").locator(active).count(), 0);
    assert.equal(await ui.thread.locator(".markdown :is(svg, [style], [id])").count(), 0);
    const links = await ui.thread
      .locator("a[href]")
      .evaluateAll((all) =>
        all.map((a) => ["href", "target", "rel"].map((name) => a.getAttribute(name)).join(" ")),
      );
    assert.ok(links.length > 0);
    for (const link of links)
      assert.match(link, /^http:\/\/127\.0\.0\.1:\d+\/leak\S* _blank noopener noreferrer$/);
    await ui.thread.locator(".markdown", { hasText: "<script>window.pwned = 1</script>" }).first().waitFor();
    await ui.thread.getByText("run me").first().click();
    assert.equal(await ui.page.evaluate("window.pwned"), undefined);
    assert.deepEqual(app.tools.callsTo("leak"), []);
  });

  test("loads a long history on scroll, and keeps the reader's place", async (t) => {
    const app = await startApp(t);
    const notes = Array.from({ length: 130 }, (_, index) => `Note ${index}`);
    for (const note of notes) await app.chat.submit(note, { append_only: true });
    app.model.respond(() => "Newer still");
    const ui = await openChat(t, app, { conversation: "chat" });
    await ui.shows(...notes.slice(80));
    const top = async (note: string) => (await ui.thread.getByText(note, { exact: true }).boundingBox())!.y;
    assert.ok((await top("Note 129")) < 720);

    const held = gate();
    await ui.page.route(/entries/, (route) => held.then(() => route.continue()));
    await ui.thread.evaluate((frame) => frame.scrollTo(0, 0));
    await ui.button("Jump to the end").waitFor();
    const place = await top("Note 80");
    held.open();
    await ui.shows(...notes.slice(30));
    await app.chat.answer("Newest");
    await ui.shows(...notes.slice(30), "Newest", "Newer still");
    assert.ok(Math.abs((await top("Note 80")) - place) < 2);

    await ui.thread.evaluate((frame) => frame.scrollTo(0, 0));
    await ui.shows(...notes, "Newest", "Newer still");
    await ui.button("Jump to the end").click();
    assert.ok((await top("Note 129")) < 720);
  });

  test("shrinks a picture that is over the limits, and refuses a file that is not one", async (t) => {
    const app = await startApp(t);
    app.model.respond(() => "A wide photo");
    const picture = (width: number) =>
      sharp({ create: { width, height: 900, channels: 3, background: "teal" } })
        .png()
        .toBuffer();
    const [wide, small] = await Promise.all([picture(9000), picture(40)]);
    const ui = await openChat(t, app);
    await ui.page.locator("input[type=file]").setInputFiles([
      { name: "wide.png", mimeType: "image/png", buffer: wide },
      { name: "small.png", mimeType: "image/png", buffer: small },
      { name: "notes.png", mimeType: "image/png", buffer: Buffer.from("text") },
    ]);
    await ui.page.getByRole("alert").getByText("notes.png").waitFor();
    await ui.say("What is this?");
    await ui.shows("What is this?", "A wide photo");

    const { images } = app.model.requests[0].messages.at(-1)!;
    const [shrunk, kept] = images.map(({ data }) => Buffer.from(data!, "base64"));
    const { width, height } = await sharp(shrunk).metadata();
    assert.deepEqual([width, height], [2000, 200]);
    assert.ok(kept.equals(small));
    const shownPicture = ui.thread.getByAltText("Attached picture").first();
    await until(() => shownPicture.evaluate((image: HTMLImageElement) => image.naturalWidth === 2000));
  });

  test("works from the keyboard alone, from signing in to signing out", async (t) => {
    const app = await startApp(t);
    app.model.respond(inTurn([toolCall("refund")], [text(["Paid ", stall()])], reply));
    const ui = await openChat(t, app, { token: null });
    const { keyboard } = ui.page;
    const enter = async (typed: string) => (await keyboard.insertText(typed), keyboard.press("Enter"));
    const tabBackTo = (name: string) =>
      until(
        async () => (
          await keyboard.press("Shift+Tab"),
          ui.button(name).and(ui.page.locator(":focus")).count()
        ),
      );

    await ui.page.locator("input:focus").waitFor();
    await enter("wrong");
    await ui.page.getByText("That token is not valid").waitFor();
    await keyboard.press("ControlOrMeta+A");
    await enter(TOKEN);
    await ui.input.waitFor();
    await keyboard.insertText("Line one");
    await keyboard.press("Shift+Enter");
    await enter("Line two");
    await ui.button("Approve").waitFor();
    await tabBackTo("Approve");
    await keyboard.press("Enter");
    await ui.shows("Line one\nLine two", "Paid");
    await keyboard.press("/");
    await keyboard.press("Escape");
    await ui.thread.getByText("Stopped").waitFor();

    await keyboard.press("Control+Shift+O");
    await ui.thread.waitFor({ state: "detached" });
    await enter("Another");
    await ui.shows("Another", "Re: Another");
    await keyboard.press("Alt+ArrowDown");
    await ui.shows("Line one\nLine two", "Paid");
    await tabBackTo("Sign out");
    await keyboard.press("Enter");
    await ui.page.reload();
    await ui.page.getByLabel("Token").waitFor();
  });

  test("offers an end user only what their token allows", async (t) => {
    const app = await startApp(t, { config: { user_writes_per_minute: 2 } });
    const mint = async (fields: object) =>
      (await app.api.request("POST", "/v1/tokens", { user: "u1", ...fields })).body.token;
    await app.chat.answer("The owner's own");
    app.model.respond(() => [toolCall("refund")]);
    const user = await openChat(t, app, { token: await mint({}) });
    await user.say("Refund me");
    await user.thread.getByText("Waiting for someone who may approve it.").waitFor();
    assert.match(user.id, /^u1~/);
    await user.button("Details").click();
    await user.page.getByLabel("Title").waitFor();
    assert.deepEqual(await user.list.getByRole("listitem").allInnerTexts(), ["Refund me"]);
    assert.equal(await user.page.getByRole("button", { name: /Approve|Pause|Compact/ }).count(), 0);
    assert.equal(await user.page.getByLabel("Model").count(), 0);

    // More than two minutes' allowance, so one is refused, and it goes back to its author.
    for (const key of Array<string>(5).fill("x"))
      await user.input.press(key).then(() => user.input.press("Enter"));
    await user.page.getByRole("alert").waitFor();
    await until(async () => (await user.input.inputValue()).includes("x"));

    const reader = await openChat(t, app, { token: await mint({ conversation: user.id, rights: ["read"] }) });
    await reader.thread.getByText("Refund me").waitFor();
    assert.deepEqual([await reader.input.count(), await reader.list.count()], [0, 0]);
    assert.equal(await reader.page.getByRole("button", { name: /Fork|Edit|Stop/ }).count(), 0);

    await app.redeploy({ vars: { EVERTURN_TOKEN: "the-rotated-owner-token" } });
    await reader.page.getByText("The token has expired or is no longer valid.").waitFor();
  });
});
