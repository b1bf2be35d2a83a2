// What `npm run deploy` would send to Cloudflare.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdtempDisposableSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { assertRefused, startApp, variables } from "./support/index.ts";

const UPLOAD = import.meta.resolve("../scripts/lib/upload.ts");

/** The variables in a dry run's upload. */
async function uploaded(vars: object): Promise<Record<string, string>> {
  using dir = mkdtempDisposableSync(path.join(tmpdir(), "everturn-"));
  const config = { name: "empty", main: "empty.ts", compatibility_date: "2026-12-01", vars };
  writeFileSync(path.join(dir.path, "wrangler.json"), JSON.stringify(config));
  writeFileSync(path.join(dir.path, "empty.ts"), "export default {};");
  const script = `import { upload } from "${UPLOAD}"; upload(["--dry-run", "--outfile=form"]);`;
  await promisify(execFile)(process.execPath, ["--input-type=module", "-e", script], {
    cwd: dir.path,
    env: { PATH: process.env.PATH, HOME: dir.path },
  });
  const metadata = readFileSync(path.join(dir.path, "form"), "utf8").match(/^{.*"bindings".*}/m)![0];
  const { bindings } = JSON.parse(metadata);
  return Object.fromEntries(
    bindings.map(({ name, text, json }: any) => [name, text ?? JSON.stringify(json)]),
  );
}

test("a configuration that is too long for one variable is uploaded in pieces, and works", async (t) => {
  const app = await startApp(t);
  const instructions = `${'Say "né: 😀"\n'.repeat(900)}${" ".repeat(5000)}The end.`;
  const reachable = {
    config: {
      instructions,
      tools: undefined,
      providers: { anthropic: { base_url: "${MODEL_URL}", api_key: "${MODEL_KEY}" } },
    },
  };
  const vars = await uploaded({
    EVERTURN: variables(app, reachable).EVERTURN,
    MODEL_URL: app.model.baseUrl("anthropic"),
  });
  for (const [name, value] of Object.entries(vars)) assert.ok(Buffer.byteLength(value) <= 5000, name);

  await app.redeploy({ vars });
  await app.chat.answer("Hello");
  assert.ok(app.model.requests[0].system.startsWith(instructions));

  await app.redeploy({ vars: { ...vars, EVERTURN_2: undefined } });
  assertRefused(await app.chat.request("PUT", "", {}), 500, "bad_config", /EVERTURN_2 is not set/);
});

test("a configuration with an address that only this machine can reach is not uploaded", async () => {
  const tools = {
    a: { url: "http://localhost:3000/a" },
    b: { url: "http://[::1]/b" },
    c: { url: "http://192.168.1.5/c" },
    public: { url: "https://local.example.com/10.0.0.1" },
  };
  const providers = { local: { base_url: "http://127.0.0.1:8000/v1" } };
  await assert.rejects(
    uploaded({ EVERTURN: { model: "ollama:llama3", tools, providers } }),
    /\ntools.a.url, tools.b.url, tools.c.url, providers.local.base_url, model: a Worker on Cloudflare cannot/,
  );
});
