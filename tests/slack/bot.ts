// The app, installed in a mock workspace.

import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import {
  type App,
  type AppOptions,
  atEnd,
  type Conversation,
  type Mocks,
  startApp,
  until,
} from "../support/index.ts";
import { BOT_TOKEN, type Message, SIGNING_SECRET, Workspace } from "./workspace.ts";

export interface BotOptions extends AppOptions {
  /** Added to the `slack` key. */
  slack?: Record<string, unknown>;
}

export interface Bot extends App {
  slack: Workspace;
  /** The conversation of a channel, or of the thread under a message. */
  at(where: string | Message): Conversation;
  /** Waits until nothing is on its way to that place or being posted there, and returns what the bot said. */
  settled(where: string | Message): Promise<string[]>;
}

export function withSlack(apiUrl: string, options: BotOptions = {}): AppOptions {
  const secrets = { signing_secret: "${SIGNING_SECRET}", bot_token: "${BOT_TOKEN}" };
  const slack = { ...secrets, api_url: apiUrl, ...options.slack };
  const { config } = options;
  return {
    ...options,
    vars: { SIGNING_SECRET, BOT_TOKEN },
    config: (mocks: Mocks) => ({ slack, ...(typeof config === "function" ? config(mocks) : config) }),
  };
}

/** Waits until these conversations, in turn, have no task of the bot's. */
export async function quiet(...conversations: Conversation[]): Promise<void> {
  for (const conversation of conversations) {
    await until(async () => {
      const { status, body } = await conversation.request("GET", "/tasks");
      return status === 404 || body.tasks?.every(({ kind }: { kind: string }) => !kind.startsWith("chat."));
    });
  }
}

/** At the end of the test the workspace must have seen no offence. Take expected ones out of `offences`. */
export async function startBot(t: TestContext, options: BotOptions = {}): Promise<Bot> {
  const slack = await Workspace.start();
  atEnd(t, () => slack.close());
  const app = await startApp(t, withSlack(slack.apiUrl, options));
  slack.app = app.worker;
  atEnd(t, () => {
    assert.deepEqual(slack.offences, []);
    for (const secret of [SIGNING_SECRET, BOT_TOKEN]) {
      assert.ok(!app.worker.logs.includes(secret) && !app.filesHold(secret), "a secret leaked");
    }
  });
  const at = (where: string | Message) =>
    app.api.conversation(typeof where === "string" ? `slack:${where}` : `slack:${where.channel}:${where.ts}`);
  return {
    ...app,
    slack,
    at,
    async settled(where) {
      await quiet(at(typeof where === "string" ? where : where.channel), at(where));
      return slack.said(where);
    },
  };
}
