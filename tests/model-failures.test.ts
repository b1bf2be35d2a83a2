// A model that fails, or says something unusable, never spoils the conversation.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  cutInSignature,
  drop,
  endEarly,
  FORMATS,
  httpError,
  inTurn,
  MODEL,
  MODEL_KEY,
  overloaded,
  providers,
  quotaExhausted,
  type Reply,
  shown,
  stall,
  startApp,
  stopReason,
  streamError,
  text,
  thinking,
  toolCall,
  until,
  using,
} from "./support/index.ts";
import { imageBlock, imageResponse, png } from "./support/pictures.ts";

const picture = await png("red", 300, 300);
/** Its header is sound, so only decoding it shows the damage. */
const damaged = picture.subarray(0, picture.length / 2);

describe("a model's failures", { concurrency: 12 }, () => {
  for (const host of FORMATS) {
    const passing: [string, Reply][] = [
      ["an overload", overloaded()],
      ["a proxy's error page", httpError(502, "<html>Bad gateway</html>")],
      ["a broken connection", [text(["Half", drop()])]],
      ["a stream that ends early", [text(["Half", endEarly()])]],
      ["an error inside the stream", [text(["Half", streamError()])]],
      ["a cut inside a signature", [cutInSignature("Hm")]],
    ];
    test(`${host.title}: a request is sent again after each passing fault`, async (t) => {
      const { api, model } = await startApp(t, using(host, { thinking: "low" }));
      const scripts = new Map(passing.map(([fault, reply]) => [fault, inTurn(reply, "Whole")]));
      model.respond((request) => scripts.get(request.lastUserText)!(request));
      const answers = await Promise.all(passing.map(([fault]) => api.conversation(fault).answer(fault)));

      assert.deepEqual(new Set(answers), new Set(["Whole"]));
      for (const [fault] of passing) {
        const requests = model.requests.filter(({ lastUserText }) => lastUserText === fault);
        assert.deepEqual(requests.map(shown), [[`user: ${fault}`], [`user: ${fault}`]]);
      }
    });

    test(`${host.title}: a stalled stream is closed and sent again`, async (t) => {
      const { chat, model } = await startApp(t, using(host, { idle_timeout_seconds: 2 }));
      model.respond(inTurn([text(["Half", stall()])], "Whole"));

      assert.equal(await chat.answer("Go"), "Whole");
      await model.requests[0].disconnected;
    });

    test(`${host.title}: retries are bounded, and a late watcher sees why`, async (t) => {
      const { chat, model, worker } = await startApp(t, using(host, { max_retries: 2 }));
      model.respond(inTurn(overloaded(), overloaded(), overloaded(), "Back"));
      const { reason } = await chat.ask("Go");
      await worker.restart();
      const { view } = await (await chat.socket()).nextOf("snapshot");

      assert.deepEqual([reason, model.requests.length, view.status], ["model_error", 3, "idle"]);
      assert.match(view.last_error.message, /Overloaded/);
      assert.equal(view.usage.cost_usd, 0);
      assert.equal(await chat.answer("Again"), "Back");
      assert.equal((await chat.view()).last_error, null);
    });

    test(`${host.title}: unusable arguments never run, and none mean an empty object`, async (t) => {
      const { chat, model, tools } = await startApp(t, using(host));
      const unusable = [toolCall("deploy", "[1]"), toolCall("deploy", "null"), toolCall("deploy", '{"id":')];
      model.respond(
        inTurn(
          [toolCall("deploy", '{"id":"prod'), stopReason("length")],
          [...unusable, toolCall("unheard_of"), toolCall("lookup", "")],
          "Done",
        ),
      );

      assert.equal(await chat.answer("Go"), "Done");
      assert.match(model.requests[1].results[0].text, /not run.*output limit/);
      assert.deepEqual(
        model.requests[2].results.map((result) => /not run/.test(result.text)),
        [true, true, true, true, false],
      );
      assert.deepEqual(
        tools.calls.all.map(({ name, args }) => [name, args]),
        [["lookup", {}]],
      );
    });

    test(`${host.title}: an image that cannot be decoded is refused once, then left out`, async (t) => {
      const { chat, model, tools, worker } = await startApp(t, using(host));
      model.respond(inTurn([toolCall("lookup")], "No picture"));
      tools.on("lookup", () => imageResponse(damaged));

      assert.equal(await chat.answer("Go"), "No picture");
      await worker.restart();
      await chat.answer("Plain text");
      await chat.answer([imageBlock(picture)]);
      assert.equal(model.requests.at(-1)!.messages.at(-1)!.images.length, 1);
      assert.deepEqual(
        model.refused.splice(0).map(({ reason }) => reason),
        ["Could not process image"],
      );
    });

    test(`${host.title}: an empty answer does not spoil the next request`, async (t) => {
      const { chat, model } = await startApp(t, using(host, { thinking: "low" }));
      model.respond(inTurn([], [thinking("Only thought")], [stopReason("refusal")], "Words"));
      for (const content of ["a", "b", "c"]) await chat.ask(content);

      assert.equal(await chat.answer("d"), "Words");
    });
  }

  test("thinking that followed a block which had to be repaired is not sent back", async (t) => {
    const { chat, model } = await startApp(t, { config: { thinking: "high" } });
    for (const repaired of [text("\n\n"), toolCall("no such.tool"), toolCall("lookup", "[1]")]) {
      model.respond(inTurn([repaired, thinking("Hm"), toolCall("lookup")], "Done"));
      assert.equal(await chat.answer("Go"), "Done");
    }
  });

  test("a wrong key is reported at once, and not repeated", async (t) => {
    const { chat, model } = await startApp(t, { model: { apiKey: "another key" } });
    assert.match((await chat.ask("Hello")).message, /API key/);
    assert.equal(model.refused.splice(0).length, 1);
  });

  test("a key that an error echoes is masked", async (t) => {
    const { chat, model, filesHold } = await startApp(t);
    model.respond(() => httpError(401, { error: { message: `The key ${MODEL_KEY} has expired` } }));

    assert.match((await chat.ask("Hello")).message, /The key \[secret\] has expired/);
    assert.equal(filesHold(MODEL_KEY), false);
  });

  test("a fallback moves on to the next model, and starts at the first again", async (t) => {
    const second = FORMATS[1];
    const { chat, model } = await startApp(t, {
      config: (mocks) => ({
        model: "sturdy",
        fallbacks: { sturdy: [MODEL, second.model] },
        providers: providers(mocks.model, [FORMATS[0], second]),
      }),
    });
    model.respond(inTurn(quotaExhausted(), ({ api }) => api));

    assert.equal(await chat.answer("One"), "responses");
    assert.equal(await chat.answer("Two"), "anthropic");
    assert.deepEqual(Object.keys((await chat.view()).usage_by_model), [MODEL, second.model]);
  });

  test("a fallback's choice survives a restart", async (t) => {
    const { chat, model, worker } = await startApp(t, {
      config: { model: "sturdy", fallbacks: { sturdy: [MODEL, "anthropic:claude-haiku-4-5"] } },
    });
    model.respond(inTurn(overloaded(), [stall()], (request) => request.model));
    const submission = await chat.submit("Go");
    await until(() => model.requests[1]);
    await worker.restart();

    assert.equal((await chat.wait(submission)).text, "claude-haiku-4-5");
  });
});
