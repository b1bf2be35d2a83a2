// Runs the `everturn` command that `npm test` has built.

import assert from "node:assert/strict";
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { once } from "node:events";
import { globSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { DatabaseSync } from "node:sqlite";
import type { TestContext } from "node:test";
import { DEBUG_COMMAND } from "../../scripts/lib/rust.ts";
import { type App, type AppOptions, atEnd, startApp, TOKEN, until } from "../support/index.ts";

export interface Ended {
  code: number | null;
  stdout: string;
  stderr: string;
}

export class Running {
  stdout = "";
  stderr = "";
  readonly child: ChildProcessWithoutNullStreams;
  readonly ended: Promise<Ended>;

  constructor(child: ChildProcessWithoutNullStreams) {
    this.child = child;
    child.stdout.setEncoding("utf8").on("data", (text) => (this.stdout += text));
    child.stderr.setEncoding("utf8").on("data", (text) => (this.stderr += text));
    // A command may end without reading all of its input.
    child.stdin.on("error", () => {});
    this.ended = once(child, "close").then(([code]) => ({ code, stdout: this.stdout, stderr: this.stderr }));
  }

  async prints(pattern: RegExp): Promise<void> {
    await until(() => pattern.test(this.stdout) || this.child.exitCode !== null).catch(() => {});
    assert.match(this.stdout, pattern, this.stderr);
  }
}

export interface RunOptions {
  input?: string | Buffer;
  env?: Record<string, string | undefined>;
  cwd?: string;
}

export type Command = ReturnType<typeof commandFor>;

/** The command, with the owner's token, in a directory of its own. */
export function commandFor(t: TestContext, { worker }: Pick<App, "worker">) {
  const dir = mkdtempSync(path.join(tmpdir(), "everturn-"));
  atEnd(t, () => rmSync(dir, { recursive: true }));
  const start = (args: string[], { env, cwd = dir }: RunOptions = {}, program = DEBUG_COMMAND) => {
    const all = { PATH: process.env.PATH, EVERTURN_URL: worker.url, EVERTURN_TOKEN: TOKEN, ...env };
    const running = new Running(spawn(program, args, { cwd, env: all }));
    atEnd(t, () => void running.child.kill("SIGKILL"));
    return running;
  };
  const run = (args: string[], options: RunOptions = {}) => {
    const running = start(args, options);
    running.child.stdin.end(options.input);
    return running.ended;
  };
  /** Asserts success, and returns what it printed. */
  const ok = async (...args: string[]) => {
    const { code, stdout, stderr } = await run(args);
    assert.equal(code, 0, stdout + stderr);
    return stdout;
  };
  return { dir, start, run, ok, json: async (...args: string[]) => JSON.parse(await ok(...args, "--json")) };
}

export async function startWithCommand(t: TestContext, options?: AppOptions) {
  const app = await startApp(t, options);
  return { ...app, everturn: commandFor(t, app) };
}

export function assertFails({ code, stderr }: Ended, expected: number, message: RegExp): void {
  assert.equal(code, expected, stderr);
  assert.match(stderr, message);
}

/** Runs SQL on every conversation's database while workerd is down. */
export async function damage({ worker }: Pick<App, "worker">, sql: string): Promise<void> {
  await worker.kill();
  for (const file of globSync(path.join(worker.dataDir, "Conversation/*.sqlite"))) {
    using database = new DatabaseSync(file);
    if (database.prepare("SELECT 1 FROM sqlite_schema WHERE name = 'everturn_records_v1'").get())
      database.exec(sql);
  }
  await worker.restart();
}
