// Random histories, made by every means there is, give requests that no host refuses.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import {
  asksForSummary,
  CONCURRENTLY,
  cutInSignature,
  endEarly,
  HOSTS,
  providers,
  redactedThinking,
  type Responder,
  stall,
  startApp,
  type Step,
  stopReason,
  text,
  thinking,
  toolCall,
} from "./support/index.ts";
import { Dice } from "./chaos/dice.ts";
import { imageBlock, imageResponse, png } from "./support/pictures.ts";

const SEEDS = Number(process.env.EVERTURN_SEEDS ?? 1);
const STEPS = 25;
const picture = await png("red");
const TEXTS = ["Hi", " ", "\n", 'é "😀" \\ \u0000', "<|endoftext|>", "x".repeat(3000)];
const ARGUMENTS = [{}, { id: "é" }, { id: 7 }, "", "null", "[1]", '{"id": "cut'];

/** A model that does all that models do, well or badly. `stop` is called when it stalls. */
function erratic(dice: Dice, stop: () => void): Responder {
  const block = (): Step =>
    dice.pick([
      () => text(dice.pick(TEXTS)),
      () => thinking(dice.pick(TEXTS)),
      () => redactedThinking(),
      () => toolCall("lookup", dice.pick(ARGUMENTS)),
      () =>
        toolCall(
          dice.pick(["deploy", "no such.tool", "n".repeat(99)]),
          {},
          dice.pick([undefined, "0", "a|b", "i".repeat(99)]),
        ),
    ])();
  return (request) => {
    if (asksForSummary(request)) return "They talked.";
    const blocks = Array.from({ length: dice.below(4) }, block);
    if (dice.below(4) > 0) return blocks;
    if (dice.percent(60)) {
      return [
        ...blocks,
        dice.pick([stopReason("length"), stopReason("refusal"), endEarly(), cutInSignature("Hm")]),
      ];
    }
    setTimeout(stop, 30);
    // Stopped text goes back with no phase. OpenAI takes that, but the mock only for text that never ended.
    return [...blocks.filter(({ step }) => step !== "text"), text(["Half", stall()])];
  };
}

describe("a random history is valid for", CONCURRENTLY, () => {
  for (const home of HOSTS) {
    test(home.title, async (t) => {
      // Two formats have one provider's name, and only one of them can be configured.
      const hosts = HOSTS.filter(
        ({ title }) => title !== (home.title === "OpenAI chat" ? "OpenAI Responses" : "OpenAI chat"),
      );
      const { api, model, tools } = await startApp(t, {
        config: (mocks) => ({
          model: home.model,
          providers: providers(mocks.model, hosts),
          max_turns: 4,
          max_retries: 0,
        }),
      });
      for (let seed = 0; seed < SEEDS; seed++) {
        const dice = new Dice(`${home.title} ${seed}`);
        let chat = api.conversation(`${seed}`);
        let stopping: Promise<unknown> = Promise.resolve();
        model.respond(erratic(dice, () => void (stopping = chat.post("/abort"))));
        tools.on("lookup", () =>
          dice.pick([
            () => dice.pick(["", ...TEXTS]),
            () => imageResponse(picture),
            () => new Response(picture, { status: 500, headers: { "content-type": "image/png" } }),
          ])(),
        );
        const content = () => [
          { type: "text", text: `Now ${dice.pick(TEXTS)}` },
          ...(dice.below(4) > 0 ? [] : [imageBlock(picture)]),
        ];
        const anyEntry = async () => dice.below((await chat.view()).last_seq + 1);
        const changes = [
          () => chat.configure({ model: dice.pick([home, dice.pick(hosts)]).model }),
          () => chat.configure({ model: home.model }),
          () => chat.configure({ thinking: dice.pick([null, "off", "minimal", "high", "max"]) }),
          () => chat.configure({ instructions: dice.pick([null, ...TEXTS]) }),
          () => chat.configure({ tools: dice.pick([null, [], ["lookup"], ["deploy", "lookup"]]) }),
          () => chat.submit(content(), { append_only: true, author: "Zoë" }),
          () => chat.post("/reset", dice.pick([{}, { note: "Go on" }])),
          () => chat.post("/compact"),
          async () => chat.post("/rewind", { to: await anyEntry() }),
          async () => chat.ask(undefined, { rewind_to: await anyEntry() }),
          async () => (chat = await chat.fork(`${chat.id}f`, { at: await anyEntry() })),
        ];
        for (let step = 0; step < STEPS; step++) {
          await (step % 2 === 0 ? chat.ask(content()) : dice.pick(changes)());
          await stopping;
          const [refused] = model.refused;
          assert.ok(!refused, `seed ${seed}, step ${step}: ${refused?.reason}\n${refused?.rawBody}`);
        }
      }
      assert.ok(model.requests.length >= (SEEDS * STEPS) / 2);
    });
  }
});
