// npm run fuzz:http -- [arguments of `schemathesis run`]   needs `pip install schemathesis`

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { test } from "node:test";
import { build, builtWorker } from "../scripts/lib/rust.ts";
import { startMcp, tool } from "../tests/mcp/support/mcp-server.ts";
import { startApp, TOKEN } from "../tests/support/index.ts";

build(["--dev", "--out-dir", builtWorker("everturn-app")]);

// As in any end-to-end test, a panic, an uncaught error or a request that the model refuses is a failure too.
test("the API does what docs/openapi.yaml says", async (t) => {
  const mcp = await startMcp(t, 2026, [tool("find")]);
  const { api, worker } = await startApp(t, { config: { mcp: { known: { url: mcp.url } } } });
  // The id in the file's examples.
  await api.conversation("hello").answer("Hello");
  const target = ["../docs/openapi.yaml", `--url=${worker.url}`, `--header=Authorization: Bearer ${TOKEN}`];
  const child = spawn("schemathesis", ["run", ...target, ...process.argv.slice(2)], {
    cwd: import.meta.dirname,
    stdio: "inherit",
  });
  assert.deepEqual(await once(child, "exit"), [0, null]);
});
