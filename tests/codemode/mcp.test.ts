// Scripts that call the tools of an MCP server.

import assert from "node:assert/strict";
import { test } from "node:test";
import { said, startMcp, tool } from "../mcp/support/mcp-server.ts";
import { MODEL_KEY, never, until } from "../support/index.ts";
import { startScripts } from "./support.ts";

const CALLS = 331;
const HALF = 165;

test("a script of 331 calls, four at a time, is killed halfway and finishes", async (t) => {
  const mcp = await startMcp(t, 2026, [tool("read-issue")]);
  const { chat, model, worker } = await startScripts(t, {
    config: { mcp: { tracker: { url: mcp.url, replay_safe: true, startup_seconds: 60 } } },
  });
  const answer = (_: string, { id }: { id: number }) => ({
    ...said("Found it"),
    structuredContent: { id, body: "words ".repeat(300), [MODEL_KEY]: [MODEL_KEY] },
  });
  mcp.call = (name, args) => (args.id < HALF ? answer(name, args) : never());
  const submission = await chat.submit(`
    let next = 0, sum = 0, last;
    await Promise.all([1, 2, 3, 4].map(async () => {
      while (next < ${CALLS}) {
        last = await tools.tracker__read_issue({ id: next++ });
        sum += last.id;
      }
    }));
    return [sum, last["[secret]"]];`);
  await until(() => mcp.calls().length === HALF + 4);
  await worker.kill();
  mcp.call = answer;
  await worker.restart();
  // No request wakes it.
  await until(() => model.requests.length === 2);

  assert.deepEqual(JSON.parse((await chat.wait(submission)).text), [(CALLS * (CALLS - 1)) / 2, ["[secret]"]]);
  const cutOff = [HALF, HALF + 1, HALF + 2, HALF + 3];
  const ascending = (ids: number[]) => ids.toSorted((a, b) => a - b);
  assert.deepEqual(
    ascending(mcp.calls().map(({ params }) => params.arguments.id)),
    ascending([...Array(CALLS).keys(), ...cutOff]),
  );
  const growth = model.requests[1].rawBody.length - model.requests[0].rawBody.length;
  t.diagnostic(`the request grew by ${growth} bytes`);
  assert.ok(growth < 2048);
});
