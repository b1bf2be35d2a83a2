// A client of the HTTP API.

import assert from "node:assert/strict";
import { PATIENCE_MS, until } from "./waiting.ts";
import { SocketWatcher, StreamWatcher } from "./watchers.ts";

export interface Server {
  readonly url: string;
  fetch(pathAndQuery: string, init?: RequestInit): Promise<Response>;
}

export interface Answer {
  status: number;
  headers: Headers;
  body: any;
}

export interface Entry {
  seq: number;
  kind: string;
  content: any[];
  [field: string]: any;
}

export const textOf = ({ content }: Entry): string =>
  content.flatMap((block) => (block.type === "text" ? [block.text] : [])).join("");

/** Asserts an error's status, code and message. */
export function assertRefused(
  answer: Pick<Answer, "status" | "body">,
  status: number,
  code: string,
  message = /./,
): void {
  assert.deepEqual([answer.status, answer.body?.error?.code], [status, code], JSON.stringify(answer.body));
  assert.match(answer.body.error.message, message);
}

export class Client {
  readonly server: Server;
  readonly headers: Record<string, string>;

  constructor(server: Server, token?: string) {
    this.server = server;
    this.headers = token === undefined ? {} : { authorization: `Bearer ${token}` };
  }

  /** A string is sent as it is, and any other body as JSON. */
  async request(method: string, path: string, body?: unknown, headers = {}): Promise<Answer> {
    const response = await this.server.fetch(path, {
      method,
      headers: { ...this.headers, ...headers },
      body: typeof body === "string" ? body : JSON.stringify(body),
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    const text = await response.text();
    return { status: response.status, headers: response.headers, body: text ? JSON.parse(text) : undefined };
  }

  conversation(id = "chat"): Conversation {
    return new Conversation(this, id);
  }
}

/** But for `request`, each method asserts success and returns the body. Paths follow the conversation's. */
export class Conversation {
  readonly id: string;
  readonly path: string;
  readonly #client: Client;

  constructor(client: Client, id: string) {
    this.#client = client;
    this.id = id;
    this.path = `/v1/conversations/${encodeURIComponent(id)}`;
  }

  request(method: string, path = "", body?: unknown, headers = {}): Promise<Answer> {
    return this.#client.request(method, this.path + path, body, headers);
  }

  async #succeed(method: string, path: string, body?: unknown): Promise<any> {
    const answer = await this.request(method, path, body);
    assert.ok(answer.status < 300, `${method} ${path}: ${answer.status} ${JSON.stringify(answer.body)}`);
    return answer.body;
  }

  get = (path: string) => this.#succeed("GET", path);
  post = (path: string, body?: unknown) => this.#succeed("POST", path, body);
  put = (path: string, body: unknown) => this.#succeed("PUT", path, body);
  delete = (path = "") => this.#succeed("DELETE", path);
  view = () => this.get("");
  configure = (settings: object) => this.put("", settings);
  tasks = async (): Promise<any[]> => (await this.get("/tasks")).tasks;

  /** Returns the submission as it was accepted. */
  submit = (content: unknown, fields = {}) => this.post("/messages", { content, ...fields });

  /** Returns the submission once it has settled or waits for an approval. */
  ask = (content: unknown, fields = {}) => this.post("/messages?wait=true", { content, ...fields });
  wait = ({ id }: { id: string }) => this.get(`/submissions/${encodeURIComponent(id)}?wait=true`);

  /** Asks, asserts that the model answered, and returns its text. */
  async answer(content: unknown, fields = {}): Promise<string> {
    const submission = await this.ask(content, fields);
    assert.equal(submission.status, "done", JSON.stringify(submission));
    return submission.text;
  }

  /** Polls the view until it matches. */
  viewWhen(matches: (view: any) => unknown): Promise<any> {
    return until(() => this.view().then((view) => (matches(view) ? view : undefined)));
  }

  /** The whole history, or its entries of one kind. */
  async entries(kind?: string): Promise<Entry[]> {
    const entries: Entry[] = [];
    for (let after = 0; after !== null;) {
      const page = await this.get(`/entries?after=${after}`);
      entries.push(...page.entries);
      after = page.next;
    }
    return entries.filter((entry) => entry.kind === (kind ?? entry.kind));
  }

  /** The history as lines such as "user: Hello" and "assistant (aborted): Hi", without the prompts. */
  async transcript(): Promise<string[]> {
    const entries = (await this.entries()).filter(({ kind }) => kind !== "system");
    return entries.map((entry) =>
      `${entry.kind}${entry.aborted ? " (aborted)" : ""}: ${textOf(entry)}`.trimEnd(),
    );
  }

  async export(): Promise<string> {
    const response = await this.#client.server.fetch(`${this.path}/export`, {
      headers: this.#client.headers,
    });
    assert.equal(response.status, 200);
    return response.text();
  }

  async fork(id: string, fields = {}): Promise<Conversation> {
    await this.post("/fork", { id, ...fields });
    return this.#client.conversation(id);
  }

  socket(query = "", protocols: string[] = []): Promise<SocketWatcher> {
    return SocketWatcher.open(this.#eventsUrl(query), this.#client.headers, protocols);
  }

  stream(query = "", headers = {}): Promise<StreamWatcher> {
    return StreamWatcher.open(this.#eventsUrl(query), { ...this.#client.headers, ...headers });
  }

  #eventsUrl(query: string): string {
    return `${this.#client.server.url}${this.path}/events${query}`;
  }
}
