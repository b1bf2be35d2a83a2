// JavaScript blocks run in code mode, and TypeScript blocks are type-checked.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempDisposableSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { test } from "node:test";
import sharp from "sharp";
import { startScripts } from "../codemode/support.ts";
import { said, startMcp, tool } from "../mcp/support/mcp-server.ts";
import { MODEL } from "../support/index.ts";
import { blocksIn, ROOT } from "./pages.ts";

const RESULTS: Record<string, RegExp> = {
  "docs/code-mode.md#code-mode": /^\[\s*"Busy"\s*\]$/,
  "docs/code-mode.md#calling-models": /Re: .*"bug".*0\.25/s,
};

test("each script in the manual runs", async (t) => {
  const tracker = await startMcp(t, 2026, [tool("list_issues"), tool("comments")]);
  const issues = ["Quiet", "Busy"].map((title, id) => ({ id, title }));
  tracker.call = (name, { id }) => ({
    ...said("See the structured result."),
    structuredContent: name === "list_issues" ? { issues } : { comments: Array(id * 30).fill("+1") },
  });
  const { run, tools } = await startScripts(t, {
    config: ({ model, tools }) => ({
      mcp: { tracker: { url: tracker.url, startup_seconds: 60 } },
      providers: {
        anthropic: { base_url: model.baseUrl("anthropic"), api_key: "${MODEL_KEY}" },
        local: { api: "openai-chat", base_url: tools.url("v1") },
      },
      codemode: { text_models: [MODEL], classifier_models: ["local:judge"], image_models: ["local:painter"] },
    }),
  });
  const kind = { type: "choice", choice: "bug", probabilities: { bug: 0.9, idea: 0.1 }, confidence: 0.8 };
  tools.on("v1/systemone", () => Response.json({ answers: { kind, urgent: { type: "noul", noul: 0.25 } } }));
  const png = await sharp({ create: { width: 4, height: 4, channels: 3, background: "red" } })
    .png()
    .toBuffer();
  tools.on("v1/images/generations", () => Response.json({ data: [{ b64_json: png.toString("base64") }] }));

  for (const { place, code } of blocksIn("js")) {
    assert.ok(RESULTS[place], `say what the script in ${place} returns`);
    assert.match(await run(code), RESULTS[place]);
  }
});

test("each TypeScript block type-checks by itself", () => {
  using dir = mkdtempDisposableSync(path.join(tmpdir(), "everturn-"));
  symlinkSync(path.join(ROOT, "node_modules"), path.join(dir.path, "node_modules"));
  for (const [n, { place, code }] of blocksIn("ts").entries())
    writeFileSync(path.join(dir.path, `${place.replace(/\W/g, "-")}-${n}.ts`), code);
  const project = {
    extends: path.join(ROOT, "examples/react/tsconfig.json"),
    compilerOptions: { paths: { "@everturn/client": [path.join(ROOT, "web/client/src/index.ts")] } },
    include: ["*.ts"],
  };
  writeFileSync(path.join(dir.path, "tsconfig.json"), JSON.stringify(project));
  const { status, stdout } = spawnSync(path.join(ROOT, "node_modules/.bin/tsc"), {
    cwd: dir.path,
    encoding: "utf8",
  });
  assert.equal(status, 0, stdout);
});
