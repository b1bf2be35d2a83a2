// Tools that are hidden until the model finds them.

import assert from "node:assert/strict";
import { test } from "node:test";
import { FORMATS, inTurn, providers, startApp, toolCall } from "./support/index.ts";

const offered = ({ body }: { body: any }): string[] => body.tools.map(({ name }: any) => name);

test("a deferred tool is offered once it has been found, and a scripts-only tool never", async (t) => {
  const { chat, model, tools, worker } = await startApp(t, {
    config: (mocks) => {
      const tool = (description: string, exposure = "deferred") => ({
        url: mocks.tools.url("any"),
        description,
        exposure,
      });
      const filler = Array.from({ length: 100 }, (_, index) => [`get_report_${index}`, tool("Get a report")]);
      const named = {
        close_ticket: tool("Close a ticket"),
        weather: tool("查询天气预报"),
        wipe: tool("Close all tickets", "scripts_only"),
      };
      return {
        model: "anthropic:claude-sonnet-4-6",
        extensions: [],
        tools: { ...Object.fromEntries(filler), ...named },
      };
    },
  });
  model.respond(
    inTurn(
      [toolCall("tool_search", { query: "get or close tickets", limit: 1 })],
      [toolCall("close_ticket"), toolCall("wipe")],
      "Closed",
    ),
  );
  await chat.answer("Close it");
  assert.deepEqual(model.requests.map(offered), [
    ["tool_search"],
    ["close_ticket", "tool_search"],
    ["close_ticket", "tool_search"],
  ]);
  assert.match(model.requests[2].results[1].text, /no tool named "wipe"/);
  assert.equal(tools.calls.all.length, 1);

  await worker.restart();
  const fork = await chat.fork("fork", { tools: ["weather", "close_ticket"] });
  model.respond(inTurn([toolCall("tool_search", { query: "天气 report" })], "Found"));
  await fork.answer("What else?");
  assert.deepEqual(offered(model.requests.at(-1)!), ["close_ticket", "tool_search", "weather"]);

  await fork.configure({ tools: [] });
  await fork.answer("And now?");
  assert.ok(!JSON.stringify(model.requests.at(-1)!.body.tools ?? []).includes("more tools than you can see"));
});

test("however many tools are found, a request has no more than OpenAI takes", async (t) => {
  const host = FORMATS.find(({ api }) => api === "chat")!;
  const groups = [..."abcdefgh"].map((letter) => `group${letter}`);
  const names = groups.flatMap((group) => Array.from({ length: 20 }, (_, index) => `${group}_${index}`));
  const { chat, model } = await startApp(t, {
    config: (mocks) => ({
      model: host.model,
      providers: providers(mocks.model, [host]),
      tools: Object.fromEntries(
        names.map((name) => [name, { url: mocks.tools.url("any"), exposure: "deferred" }]),
      ),
    }),
  });
  const searches = [...groups, "groupa"].map((query) => [toolCall("tool_search", { query, limit: 20 })]);
  model.respond(inTurn(...searches, "Found"));
  assert.equal(await chat.answer("Look"), "Found");

  const last = model.requests.at(-1)!.tools.map(({ name }) => name);
  const count = (group: string) => last.filter((name) => name.startsWith(group)).length;
  assert.deepEqual([last.length, count("groupa"), count("groupb"), count("grouph")], [128, 20, 0, 20]);
});
