// A turn that calls each kind of tool.

import assert from "node:assert/strict";
import { test } from "node:test";
import { startScripts } from "../../tests/codemode/support.ts";
import { said, startMcp, startWith, tool } from "../../tests/mcp/support/mcp-server.ts";
import { type App, callThenReport, startApp, toolCall } from "../../tests/support/index.ts";
import { prose } from "../history.ts";
import { type Action, build, time } from "./timing.ts";

/** A turn that calls one tool, whose result must match. The reset keeps the context from growing. */
export function calling(app: App, id: string, name: string, args: object, expected: RegExp): Action {
  app.model.respond(callThenReport(toolCall(name, { ...args })));
  const chat = app.api.conversation(id);
  return async () => {
    assert.match(await chat.answer("Go"), expected);
    await chat.post("/reset", {});
  };
}

test("MCP client", async (t) => {
  const apps = new Map<number, App>();
  for (const count of [5, 500]) {
    const tools = Array.from({ length: count }, (_, index) =>
      tool(`t${index}`, { description: prose(200, index) }),
    );
    const mcp = await startMcp(t, 2026, tools);
    mcp.call = (_, { size }) => said(prose(size));
    apps.set(
      count,
      await startWith(t, { big: { url: mcp.url, exposure: count > 5 ? "deferred" : "direct" } }, { build }),
    );
  }
  const [few, many] = [apps.get(5)!, apps.get(500)!];
  await time("MCP client, result of 100 B and 1 MB", few.worker, [100, 1e6], (size) =>
    calling(few, `c${size}`, "big__t1", { size }, /order/),
  );
  await time("Tool search in 500 tools, of 1 and 20 words", many.worker, [1, 20], (size) =>
    calling(many, `c${size}`, "tool_search", { query: prose(size * 8) }, /big__t/),
  );
});

test("code mode", async (t) => {
  const { api, worker } = await startScripts(t, { build, config: { extensions: ["codemode", "time"] } });
  const running = (code: string, expected: number) => async () =>
    assert.equal(await api.conversation(crypto.randomUUID()).answer(code), String(expected));
  await time("Script of 1 and 300 calls in a row", worker, [1, 300], (size) =>
    running(`let n = 0; for (; n < ${size}; n++) await tools.current_time({}); return n`, size),
  );
  await time("Script that sorts 100 and 100,000 numbers", worker, [100, 1e5], (size) =>
    running(
      `return Array.from({ length: ${size} }, (_, n) => (n * 7919) % 10007).sort((a, b) => a - b).length`,
      size,
    ),
  );
});

test("workspace", async (t) => {
  const app = await startApp(t, { build, config: { extensions: ["workspace"] } });
  const file = async (id: string, name: string, init: RequestInit) => {
    const route = `/v1/conversations/${id}/files/${name}`;
    const response = await app.worker.fetch(route, { headers: app.api.headers, ...init });
    assert.ok(response.ok);
    await response.arrayBuffer();
  };
  await time("Upload and download, of 1 KB and 4 MB", app.worker, [1e3, 4e6], (size) => {
    const body = "x".repeat(size);
    return () => file("files", "a", { method: "PUT", body }).then(() => file("files", "a", {}));
  });
  await time("grep in 10 and 1,000 files of 5 KB", app.worker, [10, 1000], async (size) => {
    for (let index = 0; index < size; index++) {
      const body = prose(5000, index) + (index === size - 1 ? "needle" : "");
      await file(`g${size}`, `src/${index}.txt`, { method: "PUT", body });
    }
    return calling(app, `g${size}`, "grep", { pattern: "ne+dle" }, /needle/);
  });
});
