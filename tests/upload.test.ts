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
  const vars = await uploaded({ EVERTURN: variables(app, { config: { instructions } }).EVERTURN });
  for (const [name, value] of Object.entries(vars)) assert.ok(Buffer.byteLength(value) <= 5000, name);

  await app.redeploy({ vars });
  await app.chat.answer("Hello");
  assert.ok(app.model.requests[0].system.startsWith(instructions));

  await app.redeploy({ vars: { ...vars, EVERTURN_2: undefined } });
  assertRefused(await app.chat.request("PUT", "", {}), 500, "bad_config", /EVERTURN_2 is not set/);
});
