// The app in workerd, with a model mock and a tool server, for one test.
//
//   test("it answers", async (t) => {
//     const { chat, model } = await startApp(t);
//     model.respond(() => "Hi");
//     assert.equal(await chat.answer("Hello"), "Hi");
//   });

import assert from "node:assert/strict";
import path from "node:path";
import type { TestContext } from "node:test";
import { Client, type Conversation } from "./client.ts";
import { anyFileHolds, anyRowHolds } from "./data-files.ts";
import { type MockModel, type ModelOptions, startModel } from "./model/index.ts";
import { ToolServer } from "./tool-server.ts";
import { until } from "./waiting.ts";
import { type Options, Workerd } from "./workerd.ts";

export const TOKEN = "owner-token-for-tests";
export const MODEL_KEY = "model-key-for-tests";
/** The newest Claude models have the strictest rules. */
export const MODEL = "anthropic:claude-sonnet-5-6";

/** How many tests of a file run at once. Most of their time is spent waiting. */
export const CONCURRENTLY = { concurrency: 6 };

export interface Mocks {
  model: MockModel;
  tools: ToolServer;
}

export interface AppOptions extends Options {
  /** Each key replaces that of the default `EVERTURN`, and `undefined` removes it. */
  config?: Record<string, unknown> | ((mocks: Mocks) => Record<string, unknown>);
  model?: ModelOptions;
  /** Skips the check that workerd neither crashed nor logged an error. */
  mayCrash?: boolean;
  /** Errors that workerd is allowed to log. */
  mayLog?: RegExp;
}

/** Has three HTTP tools: `lookup` is replay-safe, `deploy` is not, and `refund` needs approval. */
export function variables(mocks: Mocks, { config, vars }: AppOptions = {}): Record<string, unknown> {
  const tool = (name: string) => ({
    url: mocks.tools.url(name),
    description: `The ${name} tool`,
    parameters: { type: "object", properties: { id: { type: "string" } } },
  });
  const EVERTURN = {
    model: MODEL,
    providers: { anthropic: { base_url: mocks.model.baseUrl("anthropic"), api_key: "${MODEL_KEY}" } },
    tools: {
      lookup: { ...tool("lookup"), replay_safe: true },
      deploy: tool("deploy"),
      refund: { ...tool("refund"), approval: true },
    },
    ...(typeof config === "function" ? config(mocks) : config),
  };
  return { EVERTURN_TOKEN: TOKEN, MODEL_KEY, EVERTURN, ...vars };
}

/** At the end of the test the model must have refused nothing. Take expected refusals out of `refused`. */
export async function startMocks(t: TestContext, options?: ModelOptions): Promise<Mocks> {
  const [model, tools] = await Promise.all([
    startModel({ apiKey: MODEL_KEY, ...options }),
    ToolServer.start(),
  ]);
  atEnd(t, async () => {
    tools.close();
    await model.close();
    assert.deepEqual(
      model.refused.map(({ reason }) => reason),
      [],
      "the model refused a request",
    );
  });
  return { model, tools };
}

export interface App extends Mocks {
  worker: Workerd;
  /** Has the owner's token. */
  api: Client;
  /** The conversation "chat", which does not exist yet. */
  chat: Conversation;
  /** Kills workerd and starts it with these options laid over the first ones. */
  redeploy(changes?: AppOptions): Promise<void>;
  /** Whether any conversation's files hold this text, even in free pages. */
  filesHold(text: string): boolean;
  /** Whether a row of any object holds this text. It restarts workerd, which locks the files. */
  rowsHold(text: string): Promise<boolean>;
  /**
   * Waits until no alarm is stored, or its handler is open, and runs none of the app's code. Returns the
   * rows billed since the meter was last read. Needs `metered`.
   */
  noAlarm(conversation: Conversation): Promise<number>;
  /** Waits until streamed text would survive a kill. */
  stored(conversation: Conversation, text: string): Promise<void>;
}

/** At the end of the test workerd must not have crashed, or logged a panic, an uncaught error or a secret. */
export async function startApp(t: TestContext, options: AppOptions = {}): Promise<App> {
  const mocks = await startMocks(t, options.model);
  const worker = await Workerd.start({ memoryMb: 128, ...options, vars: variables(mocks, options) });
  atEnd(t, async () => {
    await worker.stop();
    assert.doesNotMatch(worker.logs, new RegExp(`${TOKEN}|${MODEL_KEY}`));
    if (options.mayCrash) return;
    assert.deepEqual(
      errorsIn(worker.logs).filter((line) => !options.mayLog?.test(line)),
      [],
    );
    assert.equal(worker.crashes, 0, worker.logs);
  });
  const api = new Client(worker, TOKEN);
  const filesHold = (text: string) => anyFileHolds(path.join(worker.dataDir, "Conversation"), text);
  return {
    ...mocks,
    worker,
    api,
    chat: api.conversation(),
    redeploy: (changes) => worker.restart({ ...changes, vars: variables(mocks, { ...options, ...changes }) }),
    filesHold,
    async rowsHold(text) {
      await worker.kill();
      const isHeld = anyRowHolds(worker.dataDir, text);
      await worker.restart();
      return isHeld;
    },
    async noAlarm({ id }) {
      let rows = 0;
      await until(async () => {
        const { rowsWritten, setAlarm, deleteAlarm, alarm } = await worker.meter(id);
        rows += rowsWritten + setAlarm + deleteAlarm;
        return alarm === null;
      });
      return rows;
    },
    async stored(conversation, text) {
      await until(() => filesHold(text));
      // An object answers only once its writes are durable.
      await conversation.view();
    },
  };
}

function errorsIn(logs: string): string[] {
  return logs.split("\n").filter((line) => /panick|uncaught|RuntimeError|code had hung/i.test(line));
}

const endings = new WeakMap<TestContext, AsyncDisposableStack>();

/** Like `t.after`, but last in first out, and a failure does not skip the rest. */
export function atEnd(t: TestContext, action: () => void | Promise<void>): void {
  if (!endings.has(t)) {
    endings.set(t, new AsyncDisposableStack());
    t.after(() => endings.get(t)!.disposeAsync());
  }
  endings.get(t)!.defer(action);
}
