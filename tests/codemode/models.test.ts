// A script's own requests to models. The tool server stands in for the classifier and the image model.

import assert from "node:assert/strict";
import { describe, type TestContext, test } from "node:test";
import sharp from "sharp";
import { CONCURRENTLY, MODEL, MODEL_KEY, never } from "../support/index.ts";
import { startScripts } from "./support.ts";

const picture = sharp({ create: { width: 4, height: 4, channels: 3, background: "red" } });
const PNG = (await picture.png().toBuffer()).toString("base64");

async function start(t: TestContext) {
  const app = await startScripts(t, {
    config: ({ model, tools }) => ({
      providers: {
        anthropic: { base_url: model.baseUrl("anthropic"), api_key: "${MODEL_KEY}" },
        local: { api: "openai-chat", base_url: tools.url("v1"), api_key: "${MODEL_KEY}" },
        openrouter: { base_url: tools.url("router"), api_key: "${MODEL_KEY}" },
      },
      models: {
        "local:judge": { price: { input: 1000, output: 0 } },
        "local:painter": { price: { input: 0, output: 1000 } },
      },
      codemode: {
        max_model_calls: 3,
        text_models: [MODEL],
        classifier_models: ["local:judge"],
        image_models: ["local:painter", "openrouter:some/painter"],
      },
    }),
  });
  app.tools.on("v1/images/generations", () =>
    Response.json({ created: 1, data: [{ b64_json: PNG }], usage: { input_tokens: 5, output_tokens: 4000 } }),
  );
  return { ...app, dollars: async () => Math.floor((await app.chat.view()).usage.cost_usd) };
}

describe("a script's model calls", CONCURRENTLY, () => {
  test("give text, from the models that the owner allows and no more often", async (t) => {
    const { run, model, chat } = await start(t);
    assert.equal(
      await run(`return models.text({ prompt: "Hello", instructions: "Be brief." })`),
      "Re: Hello",
    );
    assert.equal(model.requests[1].system, "Be brief.");
    const billed = model.requests.reduce((sum, { usage }) => sum + usage.output, 0);
    assert.equal((await chat.view()).usage.output_tokens, billed);

    assert.match(await run(`await models.text({ prompt: "a", model: "local:judge" })`), /only the models in/);
    assert.match(await run(`for (;;) await models.text({ prompt: "again" })`), /more than the 3 model calls/);
    assert.equal(model.requests.filter(({ lastUserText }) => lastUserText === "again").length, 3);
  });

  test("classify, and are charged even for a useless response", async (t) => {
    const { run, value, tools, dollars } = await start(t);
    const kind = { choice: "bug", probabilities: { bug: 0.9, idea: 0.1 }, confidence: 0.8 };
    tools.on("v1/systemone", () =>
      Response.json({
        answers: { kind: { type: "choice", ...kind }, urgent: { type: "noul", noul: 0.25 } },
        usage: { input_tokens: 2000, output_tokens: 2 },
      }),
    );
    const questions = {
      kind: { type: "choice", instructions: "Which?", criteria: { bug: "Broken", idea: "New" } },
      urgent: { type: "bool", instructions: "Now?", criteria: { true: "Yes", false: "No" } },
    };
    const classify = (questions: object) =>
      `return models.classify(${JSON.stringify({ state: { title: "It crashes" }, questions })})`;

    assert.deepEqual(await value(classify(questions)), { kind, urgent: { probability: 0.25 } });
    const [{ args, headers }] = tools.calls.all;
    assert.deepEqual(args, {
      model: "judge",
      state: { title: "It crashes" },
      questions: { ...questions, urgent: { ...questions.urgent, type: "noul" } },
    });
    assert.equal(headers.authorization, `Bearer ${MODEL_KEY}`);
    assert.equal(await dollars(), 2);
    assert.match(await run(classify({ other: questions.kind })), /does not answer "other"/);
    assert.equal(await dollars(), 4);
  });

  test("draw, in both formats, and the model can be shown the image", async (t) => {
    const { run, tools, model, dollars } = await start(t);
    await run(`showImage(await models.image({ prompt: "A square" }))`);
    assert.deepEqual(tools.calls.all[0].args, { model: "painter", prompt: "A square" });
    assert.deepEqual(model.requests.at(-1)!.results[0].images, [{ mediaType: "image/png", data: PNG }]);
    assert.equal(await dollars(), 4);

    const images = [{ type: "image_url", image_url: { url: `data:image/png;base64,${PNG}` } }];
    tools.on("router/chat/completions", () =>
      Response.json({
        choices: [{ message: { images } }],
        usage: { prompt_tokens: 3, completion_tokens: 9, cost: 3 },
      }),
    );
    assert.equal(
      await run(`return (await models.image({ prompt: "b", model: "openrouter:some/painter" })).data`),
      PNG,
    );
    assert.deepEqual(tools.calls.all[1].args.modalities, ["image"]);
    assert.equal(await dollars(), 7);
  });

  test("cannot race past the cap", async (t) => {
    const { value, chat, tools, dollars } = await start(t);
    // Each reserves $8.19 and costs $4.
    await chat.configure({ max_cost_usd: 14 });
    const outcomes = await value(`
      return Promise.all([1, 2, 3].map(() => models.image({ prompt: "a" }).then(() => "drawn", String)))`);
    assert.deepEqual(outcomes.toSorted(), [
      "Error: too little of max_cost_usd is left for this request",
      "drawn",
      "drawn",
    ]);
    assert.deepEqual([tools.calls.all.length, await dollars()], [2, 8]);
  });

  test("are counted when a crash cuts them off, and finished ones are not made again", async (t) => {
    const { chat, tools, worker, dollars } = await start(t);
    tools.on("v1/images/generations", () =>
      tools.calls.all.length === 2
        ? never()
        : Response.json({ data: [{ b64_json: PNG }], usage: { output_tokens: 1000 } }),
    );
    const submission = await chat.submit(
      `for (const prompt of "ab") await models.image({ prompt }); return 1`,
    );
    await tools.calls.next(({ args }) => args.prompt === "b");
    await worker.restart();
    assert.equal((await chat.wait(submission)).text, "1");
    assert.equal(tools.calls.all.map(({ args }) => args.prompt).join(""), "abb");
    assert.equal(await dollars(), 1 + 8 + 1);
  });
});
