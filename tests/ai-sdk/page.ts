// What `useChat` holds in one browser tab: the SDK's own chat class, over its default transport.

import assert from "node:assert/strict";
import {
  AbstractChat,
  type ChatInit,
  type ChatState,
  DefaultChatTransport,
  isToolUIPart,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  type UIMessage,
  validateUIMessages,
} from "ai";
import { type Answer, type Client, until } from "../support/index.ts";

/** Declares the client tool `locate`. */
export const CLIENT_TOOLS = {
  client_tools: {
    locate: {
      description: "Where the user is",
      parameters: { type: "object", properties: { precise: { type: "boolean" } } },
    },
  },
};

/** The part that each UI framework supplies. Like React's, it keeps copies. */
class State implements ChatState<UIMessage> {
  status: ChatState<UIMessage>["status"] = "ready";
  error: Error | undefined;
  messages: UIMessage[] = [];
  snapshot = <T>(thing: T) => structuredClone(thing);
  pushMessage = (message: UIMessage) => void (this.messages = [...this.messages, this.snapshot(message)]);
  popMessage = () => void (this.messages = this.messages.slice(0, -1));
  replaceMessage = (index: number, message: UIMessage) =>
    void (this.messages = this.messages.with(index, this.snapshot(message)));
}

export class Page extends AbstractChat<UIMessage> {
  readonly #client: Client;
  readonly #posts: object[];

  constructor(client: Client, init: ChatInit<UIMessage> = {}) {
    const posts: object[] = [];
    super({
      id: "chat",
      state: new State(),
      transport: new DefaultChatTransport({
        api: "/v1/chat",
        headers: client.headers,
        fetch(path, request) {
          if (request?.body) posts.push(JSON.parse(String(request.body)));
          return client.server.fetch(String(path), request);
        },
      }),
      sendAutomaticallyWhen: (chat) =>
        lastAssistantMessageIsCompleteWithApprovalResponses(chat) ||
        lastAssistantMessageIsCompleteWithToolCalls(chat),
      ...init,
    });
    this.#client = client;
    this.#posts = posts;
  }

  /** A tab that has loaded the history. */
  static async load(client: Client, init: ChatInit<UIMessage> = {}): Promise<Page> {
    const page = new Page(client, init);
    page.messages = (await page.history()).messages;
    return page;
  }

  /** The bodies that it has sent. */
  get posts(): object[] {
    return this.#posts;
  }

  /** Each message as a line such as "assistant: lookup(output-available) Found". */
  get lines(): string[] {
    return this.messages.map(lineOf);
  }

  /** The tool parts of the last message. */
  get tools(): any[] {
    return this.lastMessage?.parts.filter(isToolUIPart) ?? [];
  }

  route(method: string, path: string): Promise<Answer> {
    return this.#client.request(method, `/v1/chat/${encodeURIComponent(this.id)}/${path}`);
  }

  /** The SDK must find the messages valid. */
  async history(
    query = "",
  ): Promise<{ messages: UIMessage[]; next: number | null; running: boolean; error: any }> {
    const { status, body } = await this.route("GET", `messages${query}`);
    assert.equal(status, 200, JSON.stringify(body));
    if (body.messages.length > 0) await validateUIMessages({ messages: body.messages });
    return body;
  }

  /** Sends text, and asserts that the stream ended well. */
  async say(text: string, messageId?: string): Promise<void> {
    await this.sendMessage({ text, messageId });
    assert.ifError(this.error);
  }

  /** Waits until the last line is this one. */
  async shows(line: string): Promise<void> {
    await until(() => this.lines.at(-1) === line || this.error);
    assert.equal(this.lines.at(-1), line, this.error?.message);
  }

  /** Waits for that, and for the stream to end well. */
  async settlesOn(line: string): Promise<void> {
    await this.shows(line);
    await until(() => this.status === "ready" || this.error);
    assert.deepEqual([this.error, this.lines.at(-1)], [undefined, line]);
  }

  decide(tool: any, approved: boolean, reason?: string) {
    return this.addToolApprovalResponse({ id: tool.approval.id, approved, reason });
  }

  /** What was streamed is what a reload shows, ids included. The history keeps no past approval's id. */
  async assertMatchesHistory(): Promise<void> {
    const plain = (messages: UIMessage[]) =>
      JSON.parse(
        JSON.stringify(messages, function (key, value) {
          const isPast = ["approval", "toolMetadata"].includes(key) && this.state.startsWith("output");
          return isPast ? undefined : value;
        }),
      );
    assert.deepEqual(plain(this.messages), plain((await this.history()).messages));
  }
}

export function lineOf({ role, parts }: UIMessage): string {
  const pieces = parts.flatMap((part) => {
    if (isToolUIPart(part)) return `${part.type.slice("tool-".length)}(${part.state})`;
    if (part.type === "reasoning") return `[${part.text}]`;
    if (part.type === "file") return `<${part.mediaType}>`;
    return part.type === "text" ? part.text : [];
  });
  return [`${role}:`, ...pieces].join(" ");
}

/** POSTs a body as it is, and reads the whole reply. */
export async function post(client: Client, body: object): Promise<Answer & { chunks: any[] }> {
  const response = await client.server.fetch("/v1/chat", {
    method: "POST",
    headers: client.headers,
    body: JSON.stringify(body),
  });
  const { status, headers } = response;
  if (!response.ok) return { status, headers, body: await response.json(), chunks: [] };
  const data = [...(await response.text()).matchAll(/^data: (.*)$/gm)].map((match) => match[1]);
  assert.equal(data.pop(), "[DONE]");
  return { status, headers, body: undefined, chunks: data.map((json) => JSON.parse(json)) };
}

export const textIn = ({ chunks }: { chunks: any[] }): string =>
  chunks.flatMap((chunk) => (chunk.type === "text-delta" ? chunk.delta : [])).join("");

export const userMessage = (id: string, text: string) => ({
  id,
  role: "user",
  parts: [{ type: "text", text }],
});
