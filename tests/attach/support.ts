// The app, a real directory, and `everturn attach` on it.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  realpathSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import type { TestContext } from "node:test";
import { DEBUG_COMMAND } from "../../scripts/lib/rust.ts";
import {
  type AppOptions,
  atEnd,
  type Conversation,
  Feed,
  startApp,
  TOKEN,
  toolCall,
  until,
} from "../support/index.ts";

export type Call = [tool: string, args: Record<string, unknown>];

export class Directory {
  readonly path: string;

  constructor(t: TestContext) {
    this.path = realpathSync(mkdtempSync(path.join(tmpdir(), "everturn-attach-")));
    atEnd(t, () => rmSync(this.path, { recursive: true, force: true, maxRetries: 3 }));
  }

  at = (file: string) => path.join(this.path, file);
  has = (file: string) => existsSync(this.at(file));
  read = (file: string) => readFileSync(this.at(file), "utf8");

  write(file: string, content: string | Uint8Array = ""): string {
    mkdirSync(path.dirname(this.at(file)), { recursive: true });
    writeFileSync(this.at(file), content);
    return this.at(file);
  }

  /** Waits for a `held` command to begin, and returns its process's id. */
  begun = (name: string) => until(() => (this.has(`${name}.runs`) ? parseInt(this.read(`${name}.runs`)) : 0));
  runs = (name: string) => this.read(`${name}.runs`).trim().split("\n").length;
}

/** A command that counts its runs, and goes on once the file `NAME.go` exists. */
export const held = (name: string) =>
  `echo ${name} began; echo $$ >> ${name}.runs; until [ -e ${name}.go ]; do sleep 0.05; done; echo ${name} ended`;

export const hasEnded = (pid: number) =>
  until(() => !existsSync(`/proc/${pid}/stat`) || / Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8")));

export class Attached {
  readonly log = new Feed<any>();
  readonly child: ChildProcess;
  readonly exit: Promise<{ code: number; stderr: string }>;

  constructor(t: TestContext, args: string[], env: Record<string, string>) {
    this.child = spawn(DEBUG_COMMAND, ["attach", "--json", ...args], {
      env: { PATH: process.env.PATH, ...env },
    });
    let stderr = "";
    this.child.stderr!.on("data", (text) => (stderr += text));
    createInterface(this.child.stdout!).on("line", (line) => this.log.push(JSON.parse(line)));
    this.exit = once(this.child, "close").then(([code]) => {
      this.log.push({ stderr });
      this.log.end();
      return { code, stderr };
    });
    atEnd(t, () => this.stop("SIGKILL").then(() => {}));
  }

  async says(event: string): Promise<this> {
    await this.log.next((line) => line.event === event);
    return this;
  }

  stop(signal: NodeJS.Signals) {
    this.child.kill(signal);
    return this.exit;
  }

  async assertFails(code: number, message: RegExp): Promise<void> {
    const ending = await this.exit;
    assert.match(JSON.parse(ending.stderr).error.message, message);
    assert.equal(ending.code, code);
  }
}

/** The model makes the calls that a message lists, and answers with their results. */
export async function startMachine(t: TestContext, options?: AppOptions) {
  const app = await startApp(t, options);
  app.model.respond(({ messages, results, lastUserText }) =>
    messages.findLast(({ role }) => role !== "system")!.role === "tool"
      ? JSON.stringify(results.map(({ text, images }) => text || `${images.length} image`))
      : (JSON.parse(lastUserText.replace(/^> /, "")) as Call[]).map(([tool, args]) => toolCall(tool, args)),
  );
  const dir = new Directory(t);
  const address = { EVERTURN_URL: app.worker.url, EVERTURN_TOKEN: TOKEN };
  const start = (args: string[], env = {}) => new Attached(t, args, { ...address, ...env });
  const attach = (flags = ["--no-approval"], env = {}) =>
    start([dir.path, "--conversation", "chat", ...flags], env).says("attached");
  return { ...app, dir, address, start, attach };
}

export const all = async (chat: Conversation, ...calls: Call[]): Promise<string[]> =>
  JSON.parse(await chat.answer(JSON.stringify(calls)));
export const use = async (chat: Conversation, ...call: Call) => (await all(chat, call))[0];
export const begin = (chat: Conversation, ...call: Call) => chat.submit(JSON.stringify([call]));
export const result = async (chat: Conversation, submission: { id: string }): Promise<string> =>
  JSON.parse((await chat.wait(submission)).text)[0];
