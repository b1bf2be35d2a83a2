// The official conformance suite, against an agent in workerd whose model calls the tools that it is offered.

import assert from "node:assert/strict";
import { globSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { json } from "node:stream/consumers";
import { describe, test, type TestContext } from "node:test";
import { atEnd, callThenReport, PATIENCE_MS, toolCall } from "../support/index.ts";
import { startWith } from "./support/mcp-server.ts";
import { conformance, listen } from "./support/programs.ts";

const CLIENT = path.join(import.meta.dirname, "support/conformance-client.ts");
const SCENARIOS = {
  "2026-07-28": [
    "tools_call",
    "request-metadata",
    "sep-2322-client-request-state",
    "http-standard-headers",
    "http-custom-headers",
    "http-invalid-tool-headers",
    "json-schema-ref-no-deref",
    "json-schema-2020-12-preservation",
  ],
  "2025-11-25": ["initialize", "tools_call", "sse-retry", "json-schema-2020-12-preservation"],
  "2025-06-18": ["initialize", "tools_call"],
};
/** Capabilities that the client does not declare: OAuth, elicitation and skills. */
const LEFT_OUT = /^(auth\/|elicitation-|sep-2640-)/;

const SAMPLES: Record<string, unknown> = {
  string: "a",
  number: 2,
  integer: 3,
  boolean: true,
  object: {},
  array: [],
};

function callsFor(tools: any[], context: any) {
  const offered = tools.filter(({ name }) => name.startsWith("suite__"));
  const focal = offered.find(({ name }) => name.endsWith("2020_12_tool"));
  if (focal) return [toolCall("suite__json_schema_echo", { schema: focal.parameters })];
  if (context.toolCalls) {
    // The harness refuses a null where the schema has none, so such an argument is left out instead.
    const given = (args: object) =>
      Object.fromEntries(Object.entries(args).filter(([, value]) => value !== null));
    return context.toolCalls.map((call: any) => toolCall(`suite__${call.name}`, given(call.arguments)));
  }
  return offered.map(({ name, parameters: schema }) => {
    const args = (schema.required ?? []).map((key: string) => [
      key,
      SAMPLES[schema.properties[key].type] ?? {},
    ]);
    return toolCall(name, Object.fromEntries(args));
  });
}

async function run(t: TestContext, revision: string, scenario: string) {
  const control = await listen(t, async (request, response) => {
    try {
      const { url, context }: any = await json(request);
      const { chat, model, worker } = await startWith(t, {
        suite: { url: url.replace("localhost", "127.0.0.1") },
      });
      model.respond(async (asked) => {
        // As the client holds them. A provider's encoder then takes out what its API refuses.
        const [{ prompt }] = await chat.entries("system");
        const calls = callsFor(prompt.tools, context);
        return calls.length > 0 ? callThenReport(...calls)(asked) : "No tools";
      });
      const answer = await chat.answer("Go");
      // The suite waits for its connections to close.
      await worker.kill();
      response.end(answer);
    } catch (error) {
      response.writeHead(500).end(String(error));
    }
  });
  const results = mkdtempSync(path.join(tmpdir(), "everturn-"));
  atEnd(t, () => rmSync(results, { recursive: true }));
  const args = ["client", "--scenario", scenario, "--spec-version", revision, "--timeout", `${PATIENCE_MS}`];
  const { output } = await conformance(t, ...args, "-o", results, "--command", `node "${CLIENT}" ${control}`);
  const checks: any[] = JSON.parse(readFileSync(globSync(`${results}/**/checks.json`)[0], "utf8"));
  return { output, checks };
}

describe("the client passes the conformance suite", { concurrency: 3 }, () => {
  for (const [revision, scenarios] of Object.entries(SCENARIOS)) {
    for (const scenario of scenarios) {
      test(`${scenario} in ${revision}`, async (t) => {
        const { output, checks } = await run(t, revision, scenario);
        assert.doesNotMatch(output, /exited with code|timed out/);
        const faults = checks.filter(({ status }) => status === "FAILURE" || status === "WARNING");
        assert.deepEqual(faults, []);
        assert.ok(
          checks.some(({ status }) => status === "SUCCESS"),
          output,
        );
      });
    }
  }

  test("a server that demands OAuth is reported as such", async (t) => {
    let reported: any;
    const control = await listen(t, async (request, response) => {
      const { url }: any = await json(request);
      const { status, worker } = await startWith(t, {
        suite: { url: url.replace("localhost", "127.0.0.1") },
      });
      reported = await status("suite");
      await worker.kill();
      response.end();
    });
    await conformance(
      t,
      "client",
      "--scenario",
      "auth/metadata-default",
      "--timeout",
      `${PATIENCE_MS}`,
      "--command",
      `node "${CLIENT}" ${control}`,
    );
    assert.match(reported.errors[0].message, /HTTP 401: it demands OAuth, which Everturn does not support/);
  });

  test("no other scenario applies", async (t) => {
    const { output } = await conformance(t, "list", "--client");
    for (const [revision, scenarios] of Object.entries(SCENARIOS)) {
      const listed = [...output.matchAll(/- (\S+) \[(.*)\]/g)].filter(([, , revisions]) =>
        revisions.includes(revision),
      );
      assert.deepEqual(
        listed
          .map(([, name]) => name)
          .filter((name) => !LEFT_OUT.test(name))
          .sort(),
        scenarios.toSorted(),
      );
    }
  });
});
