// The client package as npm would publish it.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { mkdirSync, mkdtempDisposableSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { startApp, TOKEN } from "../support/index.ts";

const ROOT = path.join(import.meta.dirname, "../..");
const manifest = (dir: string) => JSON.parse(readFileSync(path.join(dir, "package.json"), "utf8"));

test("the packed client type-checks and runs the manual's first example", async (t) => {
  const { worker } = await startApp(t);
  using project = mkdtempDisposableSync(path.join(tmpdir(), "everturn-"));
  const PATH = [path.join(ROOT, "node_modules/.bin"), process.env.PATH].join(path.delimiter);
  const run = async (command: string, ...args: string[]) => {
    const env = { ...process.env, PATH, EVERTURN_URL: worker.url, EVERTURN_TOKEN: TOKEN };
    return (await promisify(execFile)(command, args, { cwd: project.path, env })).stdout.trim();
  };

  const installed = path.join(project.path, "node_modules/@everturn/client");
  mkdirSync(installed, { recursive: true });
  const archive = await run("npm", "pack", "--silent", "--offline", path.join(ROOT, "web/client"));
  await run("tar", "-xzf", archive, "-C", installed, "--strip-components=1");
  for (const [name, version] of Object.entries(manifest(installed).dependencies)) {
    assert.equal(manifest(ROOT).devDependencies[name], version);
    symlinkSync(path.join(ROOT, "node_modules", name), path.join(project.path, "node_modules", name));
  }

  const manual = readFileSync(path.join(ROOT, "docs/web-chat.md"), "utf8");
  writeFileSync(path.join(project.path, "example.mts"), manual.match(/```ts\n(.*?)```/s)![1]);
  const types = ["--types", "node", "--typeRoots", path.join(ROOT, "node_modules/@types")];
  await run("tsc", "--strict", "--noEmit", "--module", "nodenext", ...types, "example.mts");
  assert.equal(await run(process.execPath, "example.mts"), "What time is it?");
});
