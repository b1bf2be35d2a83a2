// Wrangler bundles a Worker in its own way, and must still give it the engine as a module.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { globSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import { createInterface } from "node:readline";
import { test } from "node:test";
import { promisify } from "node:util";
import { QUIET, WRANGLER } from "../../scripts/lib/wrangler.ts";
import { atEnd, callThenReport, Client, startMocks, TOKEN, toolCall, variables } from "../support/index.ts";
import { copyOfBuild } from "./support.ts";

test("wrangler uploads the engine, and runs a script", async (t) => {
  const [cwd, mocks] = [copyOfBuild(t), await startMocks(t)];
  const settings = readFileSync(path.join(import.meta.dirname, "../../wrangler.toml"), "utf8");
  const vars = Object.entries(variables(mocks, { config: { extensions: ["codemode"] } })).map(
    ([name, value]) => `${name} = '${typeof value === "string" ? value : JSON.stringify(value)}'`,
  );
  writeFileSync(
    path.join(cwd, "wrangler.toml"),
    [settings.replace("build/worker.js", "worker.js").split("[vars.")[0], "[vars]", ...vars].join("\n"),
  );
  const options = { cwd, env: { PATH: process.env.PATH, HOME: cwd, ...QUIET } };

  await promisify(execFile)(process.execPath, [WRANGLER, "deploy", "--dry-run", "--outdir=upload"], options);
  const [engine] = globSync("*engine.wasm", { cwd: path.join(cwd, "upload") });
  assert.ok(readFileSync(path.join(cwd, "upload/worker.js"), "utf8").includes(`import("./${engine}")`));

  const serve = [WRANGLER, "dev", "--ip=127.0.0.1", "--port=0", "--inspector-port=0"];
  const child = spawn(process.execPath, serve, { ...options, stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  atEnd(t, async () => void (child.kill(), await exited));
  let url: string | undefined;
  for await (const line of createInterface(child.stdout)) {
    if ((url = line.match(/Ready on .*(http:\/\/127\.0\.0\.1:\d+)/)?.[1])) break;
  }
  assert.ok(url);
  child.stdout.resume();
  mocks.model.respond(callThenReport(toolCall("codemode", { code: "return tools.lookup()" })));
  const api = new Client({ url, fetch: (target, init) => fetch(url + target, init) }, TOKEN);
  assert.equal(await api.conversation().answer("Go"), "lookup ok");
});
