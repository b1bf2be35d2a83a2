// The official conformance suite, against /mcp.

import assert from "node:assert/strict";
import { request as forward } from "node:http";
import path from "node:path";
import { test } from "node:test";
import { startApp, TOKEN } from "../support/index.ts";
import { conformance, listen } from "./support/programs.ts";

test("the server passes the conformance suite", { concurrency: 2 }, async (t) => {
  const { worker } = await startApp(t);
  // The suite cannot send a token. All else passes through as it is, the Host header too.
  const origin = await listen(t, (request, response) => {
    const headers = { ...request.headers, authorization: `Bearer ${TOKEN}`, connection: "close" };
    const upstream = forward(`${worker.url}/mcp`, { method: request.method, headers }, (answer) => {
      answer.pipe(response.writeHead(answer.statusCode!, answer.headers));
    });
    request.pipe(upstream.on("error", () => response.destroy()));
  });
  // It has no check for 2025-03-26 that applies to a server without session ids.
  const runs = ["2026-07-28", "2025-11-25", "2025-06-18"].map((revision) =>
    t.test(revision, async (t) => {
      const baseline = path.join(import.meta.dirname, `left-out-${revision.slice(0, 4)}.yaml`);
      const args = ["server", "--url", `${origin}/mcp`, "--suite", "all", "--spec-version", revision];
      const { code, output } = await conformance(t, ...args, "--expected-failures", baseline);
      assert.equal(code, 0, output);
      assert.match(output, /Total: [1-9]\d* passed/);
    }),
  );
  await Promise.all(runs);
});
