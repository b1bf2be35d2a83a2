// A strict stand-in for one Slack workspace: its Web API, and the signed requests that it sends.

import { once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text as readText } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Button, KnownBlock, MessageMetadata } from "@slack/types";
import { type Server, until } from "../support/index.ts";
import { checkBlocks, demand, pings, shownBy, signed, SlackError } from "./wire.ts";

export const SIGNING_SECRET = "signing-secret-for-tests";
export const BOT_TOKEN = "xoxb-token-for-tests";
export const BOT = "UBOT";
export const MENTION = `<@${BOT}>`;

export interface Message {
  channel: string;
  ts: string;
  thread_ts?: string;
  user?: string;
  text: string;
  blocks?: KnownBlock[];
  metadata?: MessageMetadata;
  [field: string]: unknown;
}

export interface Call {
  method: string;
  args: Record<string, any>;
  at: number;
}

/** Stands between a call and its effect, which `perform` has. It returns the answer, or "drop". */
export type Interceptor = (call: Call, perform: () => object) => unknown;

export const limited = (seconds = 1) =>
  Response.json(
    { ok: false, error: "ratelimited" },
    { status: 429, headers: { "retry-after": `${seconds}` } },
  );

/** The arguments that each method takes. Only those that write take JSON. */
const METHODS: Record<string, string[]> = {
  "auth.test": [],
  "users.info": ["user"],
  "conversations.history": ["channel", "limit", "cursor", "oldest", "latest", "include_all_metadata"],
  "conversations.replies": ["channel", "ts", "limit", "cursor", "oldest", "latest", "include_all_metadata"],
  "chat.postMessage": ["channel", "thread_ts", "text", "blocks", "metadata", "unfurl_links", "unfurl_media"],
  "chat.update": ["channel", "ts", "text", "blocks"],
  "chat.postEphemeral": ["channel", "thread_ts", "user", "text"],
};
/** Slack may give fewer messages than it is asked for. */
const PAGE_LENGTH = 50;
/** Slack asks for three seconds. The rest allows for two processes' clocks. */
const UPDATE_INTERVAL_MS = 2950;

export class Workspace {
  readonly messages: Message[] = [];
  readonly whispers: Call["args"][] = [];
  readonly calls: Call[] = [];
  /** What the bot did that Slack would refuse, or that nobody wants. */
  readonly offences: string[] = [];
  /** By user id. Anyone else is named after their id. */
  readonly names = new Map<string, string>();
  /** What `users.info` says of someone who is not a full member. */
  readonly people = new Map<string, object>();
  intercept: Interceptor = (_, perform) => perform();
  app!: Server;

  readonly #streamedAt = new Map<Message, number>();
  #clock = 0;
  #isOpen = true;
  readonly #server = createServer((request, response) => {
    this.#serve(request, response).catch(() => response.destroy());
  });

  static async start(): Promise<Workspace> {
    const workspace = new Workspace();
    workspace.#server.keepAliveTimeout = 0;
    await once(workspace.#server.listen(0, "127.0.0.1"), "listening");
    return workspace;
  }

  get apiUrl(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/api`;
  }

  close(): void {
    this.#isOpen = false;
    this.#server.close();
    this.#server.closeAllConnections();
  }

  /** Takes on the messages of an earlier workspace. */
  restore(messages: Message[]): void {
    this.messages.push(...messages);
    this.#clock = Number(messages.at(-1)!.ts.split(".")[1]);
  }

  /** Adds a message that the app is not told of. `where` is a channel, or the root of a thread. */
  write(where: string | Message, user: string | undefined, text: string, fields = {}): Message {
    const place =
      typeof where === "string" ? { channel: where } : { channel: where.channel, thread_ts: where.ts };
    const ts = `1800000000.${String(++this.#clock).padStart(6, "0")}`;
    const message = { type: "message", ...place, ts, user, text, ...fields };
    this.messages.push(message);
    return message;
  }

  /** Adds a message, and returns once the app has acknowledged it. */
  async say(where: string | Message, user: string, text: string, fields = {}): Promise<Message> {
    const message = this.write(where, user, text, fields);
    await this.announce(message);
    return message;
  }

  /** A mention in a channel is two events. */
  async announce(message: Message): Promise<void> {
    const isDirect = message.channel.startsWith("D");
    const events: object[] = [{ ...message, channel_type: isDirect ? "im" : "channel" }];
    if (message.text.includes(MENTION) && !isDirect) events.push({ ...message, type: "app_mention" });
    await Promise.all(events.map((event) => this.send(event)));
  }

  send(event: object): Promise<void> {
    const authorizations = [{ team_id: "T1", user_id: BOT, is_bot: true }];
    const envelope = { type: "event_callback", event_id: `Ev${++this.#clock}`, authorizations, event };
    return this.#deliver("/slack/events", JSON.stringify(envelope));
  }

  /** Slack does not send a click again, but the person who sees it fail does. */
  click(card: Message, label: string, user: string, button = buttonOf(card, label)): Promise<void> {
    const payload = JSON.stringify({
      type: "block_actions",
      user: { id: user },
      channel: { id: card.channel },
      container: { type: "message", channel_id: card.channel, message_ts: card.ts },
      message: card,
      actions: [{ type: "button", action_id: button!.action_id, value: button!.value }],
    });
    return this.#deliver("/slack/interactions", new URLSearchParams({ payload }).toString());
  }

  /** The bot's messages in a channel, or in the thread under a message. */
  posts(where: string | Message): Message[] {
    const [channel, root] = typeof where === "string" ? [where] : [where.channel, where.ts];
    return this.messages.filter((it) => it.user === BOT && it.channel === channel && it.thread_ts === root);
  }

  /** The same, as people read them. */
  said(where: string | Message): string[] {
    return this.posts(where).map(({ blocks }) => shownBy(blocks!));
  }

  /** Waits for a message of the bot's there that matches. */
  saying(where: string | Message, pattern: RegExp): Promise<Message> {
    return until(() => this.posts(where).find(({ blocks }) => pattern.test(shownBy(blocks!))));
  }

  callsTo(method: string): Call[] {
    return this.calls.filter((call) => call.method === method);
  }

  /** Tries until the app answers, as Slack does more slowly. */
  async #deliver(path: string, body: string): Promise<void> {
    for (let retry = 0; this.#isOpen; retry++) {
      const retrying = retry > 0 && { "x-slack-retry-num": `${retry}`, "x-slack-retry-reason": "http_error" };
      const headers = { ...signed(SIGNING_SECRET, body), ...retrying };
      const answer = await this.app
        .fetch(path, { method: "POST", headers, body })
        .then(async (response) => ({ status: response.status, text: await response.text() }))
        .catch(() => undefined);
      if (answer?.status === 200) return;
      if (answer && answer.status !== 503) return void this.offences.push(`${path}: ${answer.text}`);
      await sleep(100);
    }
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const [method, body] = [request.url!.replace("/api/", ""), await readText(request)];
    const isJson = request.headers["content-type"] === "application/json; charset=utf-8";
    const args = isJson ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
    const call = { method, args, at: Date.now() };
    this.calls.push(call);
    const perform = () => {
      try {
        demand(request.headers.authorization === `Bearer ${BOT_TOKEN}`, "invalid_auth");
        demand(method in METHODS, "unknown_method");
        demand(!isJson || method.startsWith("chat."), "invalid_arguments");
        const isKnown = ([name, value]: [string, unknown]) =>
          METHODS[method].includes(name) && value !== null;
        demand(Object.entries(args).every(isKnown), "invalid_arguments");
        return { ok: true, ...this.#perform(call) };
      } catch (error) {
        const code = error instanceof SlackError ? error.message : `the mock threw ${error}`;
        this.offences.push(`${method}: ${code}`);
        return { ok: false, error: code };
      }
    };
    const answer = await this.intercept(call, perform);
    if (answer === "drop") return void response.destroy();
    const reply = answer instanceof Response ? answer : Response.json(answer);
    response.writeHead(reply.status, Object.fromEntries(reply.headers)).end(await reply.text());
  }

  #perform({ method, args, at }: Call): object {
    if (method === "auth.test") return { user_id: BOT, bot_id: "BBOT", team_id: "T1" };
    if (method === "users.info") {
      const name = this.names.get(args.user) ?? args.user.slice(1).toLowerCase();
      const member = {
        id: args.user,
        team_id: "T1",
        name: "handle",
        real_name: name,
        profile: { display_name: "" },
      };
      return { user: { ...member, ...this.people.get(args.user) } };
    }
    demand(/^[CDG][A-Z0-9]+$/.test(args.channel), "channel_not_found");
    if (method.startsWith("conversations.")) return this.#read(args);
    demand(typeof args.text === "string" && args.text, "no_text");
    if (args.blocks) checkBlocks(args.blocks);
    if (pings(args.text + JSON.stringify(args.blocks))) this.offences.push(`it pinged: ${args.text}`);
    if (method === "chat.update") return this.#update(args, at);
    const root = args.thread_ts && this.#find(args.channel, args.thread_ts);
    demand(!args.thread_ts || (root && !root.thread_ts), "invalid_thread_ts");
    if (method === "chat.postEphemeral") return { message_ts: `0.${this.whispers.push(args)}` };
    demand(args.unfurl_links === false && args.unfurl_media === false, "it would unfurl links");
    demand(args.metadata?.event_type && args.metadata.event_payload, "invalid_metadata_format");
    const { blocks, metadata } = args;
    const message = this.write(root ?? args.channel, BOT, args.text, { bot_id: "BBOT", blocks, metadata });
    void this.announce({ ...message });
    return { channel: message.channel, ts: message.ts, message };
  }

  #update({ channel, ts, text, blocks }: Call["args"], at: number): object {
    const message = this.#find(channel, ts);
    demand(message, "message_not_found");
    demand(message.user === BOT, "cant_update_message");
    demand(Buffer.byteLength(text) <= 4000, "msg_too_long");
    const pause = at - (this.#streamedAt.get(message) ?? 0);
    if (pause < UPDATE_INTERVAL_MS) this.offences.push(`it updated a message again after ${pause} ms`);
    if (blocks[0].type === "markdown") this.#streamedAt.set(message, at);
    Object.assign(message, { text, blocks });
    void this.send({ type: "message", subtype: "message_changed", channel, ts: `${ts}1`, message });
    return { channel, ts };
  }

  #read({ channel, ts, oldest = "0", latest = "9", cursor = "0", ...args }: Call["args"]): object {
    const root = ts && this.#find(channel, ts);
    demand(!ts || root, "thread_not_found");
    const all = this.messages.filter(
      (it) => it.channel === channel && it.thread_ts === ts && it.ts > oldest && it.ts < latest,
    );
    const end = Number(cursor) + Math.min(PAGE_LENGTH, Number(args.limit ?? 100));
    const page = (root ? all : all.toReversed()).slice(Number(cursor), end);
    const messages = [...(root ? [{ ...root, thread_ts: ts }] : []), ...page].map((message) => ({
      ...message,
      channel: undefined,
      metadata: args.include_all_metadata === "true" ? message.metadata : undefined,
    }));
    const has_more = end < all.length;
    return { messages, has_more, response_metadata: { next_cursor: has_more ? `${end}` : "" } };
  }

  #find(channel: string, ts: string): Message | undefined {
    return this.messages.find((message) => message.channel === channel && message.ts === ts);
  }
}

export function buttonOf({ blocks = [] }: Message, label: string): Button | undefined {
  const buttons = blocks.flatMap((block) => (block.type === "actions" ? (block.elements as Button[]) : []));
  return buttons.find((button) => button.text.text === label);
}
