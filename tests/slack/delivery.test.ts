// Getting a reply to Slack whole and once, whatever Slack does.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  CONCURRENTLY,
  gate,
  httpError,
  inTurn,
  text,
  until,
  usage,
  waitFor,
  words,
} from "../support/index.ts";
import { startBot } from "./bot.ts";
import { limited, MENTION } from "./workspace.ts";

describe("a reply", CONCURRENTLY, () => {
  test("streams into one message", async (t) => {
    const { slack, model, settled } = await startBot(t);
    const [second, third] = [gate(), gate()];
    model.respond(() => [text(["One", waitFor(second), " two", waitFor(third), " three"])]);
    const root = await slack.say("C1", "UALICE", `${MENTION} count`);
    await slack.saying(root, /^One$/);
    second.open();
    await slack.saying(root, /^One two$/);
    third.open();

    assert.deepEqual(await settled(root), ["One two three"]);
    assert.equal(slack.callsTo("chat.update").length, 2);
  });

  test("that is long is split, in order and with its code still fenced", async (t) => {
    const { slack, model, settled } = await startBot(t);
    const lines = words(3000).map((word) => `${word}<語> & 😀\n`);
    const shown = gate();
    model.respond(() => [text(["```js\n" + lines.join(""), waitFor(shown), "```"])]);
    const root = await slack.say("C1", "UALICE", `${MENTION} much`);
    await slack.saying(root, /w0/);
    shown.open();

    const pieces = await settled(root);
    assert.ok(pieces.length > 3);
    assert.equal(pieces.map((piece) => /^```js\n([^`]*)```$/.exec(piece)![1]).join(""), lines.join(""));
  });

  test("whose Markdown Slack refuses is sent as plain text", async (t) => {
    const { slack, model, settled } = await startBot(t);
    const answer = words(200)
      .map((word) => `# ${word}\ntext`)
      .join("\n");
    model.respond(() => answer);
    await slack.say("D1", "UALICE", "Headings");

    assert.deepEqual(await settled("D1"), [answer]);
    assert.match(slack.offences.splice(0).join(), /invalid_blocks/);
  });

  test("cannot ping the channel, even across two pieces of its stream", async (t) => {
    const { slack, model, settled } = await startBot(t);
    const shown = gate();
    const rest = "nel> <!here|here> <!EVERYONE> <!subteam^S1> @channel @here <!-- code --> <@UALICE>";
    model.respond(() => [text(["<!chan", waitFor(shown), rest])]);
    const root = await slack.say("C1", "UALICE", `${MENTION} shout`);
    await slack.saying(root, /chan/);
    shown.open();

    const [said] = await settled(root);
    assert.equal(said.replaceAll("\u2060", ""), `<!chan${rest}`);
    assert.match(said, /<!-- code --> <@UALICE>$/);
  });

  test("waits out each 429, through a restart too", async (t) => {
    const { slack, model, worker, at, settled } = await startBot(t);
    model.respond(() => "Patience");
    const posts = () => slack.callsTo("chat.postMessage");
    slack.intercept = ({ method }, perform) =>
      method === "chat.postMessage" && posts().length <= 2 ? limited(3) : perform();
    await slack.say("D1", "UALICE", "Hi");
    await until(
      async () =>
        posts().length && (await at("D1").tasks()).some((task) => task.kind === "chat.voice" && task.until),
    );
    await worker.restart();

    assert.deepEqual(await settled("D1"), ["Patience"]);
    const [first, second, third] = posts().map((call) => call.at);
    assert.ok(second - first >= 3000 && third - second >= 3000, "it came back before Retry-After");
  });

  test("gives up its previews at a 429, but not its last edit", async (t) => {
    const { slack, model, settled } = await startBot(t);
    const [second, third] = [gate(), gate()];
    model.respond(() => [text(["One", waitFor(second), " two", waitFor(third), " three"])]);
    slack.intercept = ({ method }, perform) =>
      method === "chat.update" && slack.callsTo(method).length <= 2 ? (third.open(), limited()) : perform();
    await slack.say("D1", "UALICE", "Count");
    await slack.saying("D1", /One/);
    second.open();

    assert.deepEqual(await settled("D1"), ["One two three"]);
  });

  const losses = {
    "a dropped connection": () => "drop",
    "a 503": () => new Response("<html>", { status: 503 }),
    "an internal_error": () => ({ ok: false, error: "internal_error" }),
  };
  for (const [name, loss] of Object.entries(losses)) {
    test(`is looked for after ${name}, and sent again only if it is not there`, async (t) => {
      const { slack, model, settled } = await startBot(t);
      model.respond(() => "Same words");
      const root = await slack.say("C1", "UALICE", `${MENTION} first`);
      await settled(root);
      const lost = new Set<string>();
      slack.intercept = ({ method, args }, perform) => {
        if (method !== "chat.postMessage" || lost.has(args.channel)) return perform();
        lost.add(args.channel);
        // Enough that the search needs a second page.
        for (const word of args.channel === "C1" ? words(60) : []) slack.write(root, "UBOB", word);
        if (args.channel !== "D2") perform();
        return loss();
      };
      for (const where of [root, "D1", "D2"]) await slack.say(where, "UALICE", "Again");

      const said = [await settled(root), await settled("D1"), await settled("D2")];
      assert.deepEqual(said, [["Same words", "Same words"], ["Same words"], ["Same words"]]);
    });
  }

  test("is sent again if Slack cannot say whether it arrived", async (t) => {
    const { slack, model, settled } = await startBot(t);
    model.respond(() => "Twice");
    slack.intercept = ({ method }, perform) => {
      if (method === "conversations.history") return { ok: false, error: "missing_scope" };
      const answer = perform();
      return method === "chat.postMessage" && slack.callsTo(method).length === 1 ? "drop" : answer;
    };
    await slack.say("D1", "UALICE", "Hi");
    assert.deepEqual(await settled("D1"), ["Twice", "Twice"]);
  });

  test("is posted anew if its preview was deleted", async (t) => {
    const { slack, model, settled } = await startBot(t);
    const deleted = gate();
    model.respond(() => [text(["One", waitFor(deleted), " two"])]);
    await slack.say("D1", "UALICE", "Hi");
    slack.messages.splice(slack.messages.indexOf(await slack.saying("D1", /One/)), 1);
    deleted.open();

    assert.deepEqual(await settled("D1"), ["One two"]);
    assert.match(slack.offences.splice(0).join(), /message_not_found/);
  });

  test("that Slack will never take is recorded, and holds up no other", async (t) => {
    const { slack, model, at, settled } = await startBot(t);
    model.respond(inTurn("Lost", "Fine"));
    slack.intercept = ({ args }, perform) =>
      args.text === "Lost" ? { ok: false, error: "is_archived" } : perform();
    await slack.say("D1", "UALICE", "One");
    await slack.say("D1", "UALICE", "Two");

    assert.deepEqual(await settled("D1"), ["Fine"]);
    const [{ data }] = await at("D1").entries("chat.undelivered");
    assert.deepEqual([data.reason, data.post], ["is_archived", { text: "Lost" }]);
  });

  test("says that the model failed, or that the thread could not start", async (t) => {
    const { slack, model, settled } = await startBot(t, { slack: { thread_tools: ["lookpu"] } });
    model.respond(() =>
      httpError(401, { type: "error", error: { type: "authentication_error", message: "Bad key" } }),
    );
    await slack.say("D1", "UALICE", "Hi");
    assert.match((await settled("D1")).join("|"), /^:warning: I could not answer: [^|]*Bad key[^|]*$/);
    const root = await slack.say("C1", "UALICE", `${MENTION} hi`);
    assert.match((await settled(root)).join("|"), /^:warning: [^|]*no tool "lookpu"[^|]*$/);
  });

  test("says that the channel's daily budget is spent, which all its threads share", async (t) => {
    const price = { input: 1, output: 1 };
    const { slack, model, at, settled } = await startBot(t, {
      config: { models: { "anthropic:claude-sonnet-5-6": { price } } },
    });
    model.respond(() => [text("Costly"), usage({ input: 6_000_000 })]);
    const first = await slack.say("C1", "UALICE", `${MENTION} one`);
    assert.deepEqual(await settled(first), ["Costly"]);
    await until(async () => (await at(first).tasks()).length === 0);
    const second = await slack.say("C1", "UBOB", `${MENTION} two`);
    const elsewhere = await slack.say("C2", "UBOB", `${MENTION} three`);

    assert.match((await settled(second)).join(), /daily budget "slack:C1" is spent/);
    assert.deepEqual(await settled(elsewhere), ["Costly"]);
  });
});
