import { type ClientOptions, Http } from "./http.ts";
import { LiveConversation, type LiveOptions } from "./live.ts";
import type {
  Input,
  Listing,
  Me,
  MintedToken,
  Page,
  SettingsPatch,
  Submission,
  Task,
  TokenRequest,
  View,
} from "./wire.ts";

const segment = encodeURIComponent;

/** An Everturn Worker. A call that the server refuses throws an `EverturnError`. */
export class Everturn {
  readonly #http: Http;

  constructor(options: ClientOptions) {
    this.#http = new Http(options);
  }

  /** What the token may do. */
  me(): Promise<Me> {
    return this.#http.request("GET", "/v1/me");
  }

  /** Mints a token for an end user. Owner only. */
  createToken(body: TokenRequest): Promise<MintedToken> {
    return this.#http.request("POST", "/v1/tokens", { body });
  }

  /** Most recently active first. Pass `next` as the `cursor` of the following page. */
  list(query: { limit?: number; cursor?: string } = {}): Promise<Listing> {
    return this.#http.request("GET", "/v1/conversations", { query });
  }

  /** A handle. It makes no request. */
  conversation(id: string): Conversation {
    return new Conversation(this.#http, id);
  }
}

/** The calls on one conversation. */
export class Conversation {
  readonly id: string;
  readonly #http: Http;
  readonly #path: string;

  constructor(http: Http, id: string) {
    this.id = id;
    this.#http = http;
    this.#path = `/v1/conversations/${segment(id)}`;
  }

  /** Follows the conversation over a WebSocket until `close()`. */
  live(options: LiveOptions = {}): LiveConversation {
    const address = async (after?: number) => ({
      token: await this.#http.token(),
      url: this.#http.url(`${this.#path}/events`, { after }).href.replace(/^http/, "ws"),
    });
    return new LiveConversation(this, address, options);
  }

  view(signal?: AbortSignal): Promise<View> {
    return this.#http.request("GET", this.#path, { signal });
  }

  /** Creates the conversation, or changes the settings given. */
  configure(body: SettingsPatch): Promise<View> {
    return this.#http.request("PUT", this.#path, { body });
  }

  delete(): Promise<void> {
    return this.#http.request("DELETE", this.#path);
  }

  /** With `wait`, resolves once the input is answered or waits for an approval. */
  submit(input: string | Input, query: { wait?: boolean } = {}): Promise<Submission> {
    const body = typeof input === "string" ? { content: input } : input;
    return this.#http.request("POST", `${this.#path}/messages`, { body, query });
  }

  submission(id: string, query: { wait?: boolean } = {}): Promise<Submission> {
    return this.#http.request("GET", `${this.#path}/submissions/${segment(id)}`, { query });
  }

  /** A page of history, oldest first. With `child`, of that sub-agent's history. */
  entries(
    { child, ...query }: { after?: number; before?: number; limit?: number; child?: number } = {},
    signal?: AbortSignal,
  ): Promise<Page> {
    const of = child === undefined ? "" : `/children/${child}`;
    return this.#http.request("GET", `${this.#path}${of}/entries`, { query, signal });
  }

  /** Makes the conversation `id`, which inherits the history through the entry `at`. */
  fork(body: { id: string; at?: number } & SettingsPatch): Promise<View> {
    return this.#post("fork", body);
  }

  decide(approval: string, body: { approved: boolean; reason?: string }): Promise<View> {
    return this.#post(`approvals/${segment(approval)}`, body);
  }

  /** Stop: ends the run and withdraws what is queued. */
  abort(): Promise<View> {
    return this.#post("abort");
  }

  pause(): Promise<View> {
    return this.#post("pause");
  }

  resume(): Promise<View> {
    return this.#post("resume");
  }

  reset(body: { note?: string; request_id?: string } = {}): Promise<View> {
    return this.#post("reset", body);
  }

  rewind(body: { to: number; request_id?: string }): Promise<View> {
    return this.#post("rewind", body);
  }

  compact(body: { focus?: string } = {}): Promise<View> {
    return this.#post("compact", body);
  }

  async tasks(): Promise<Task[]> {
    return (await this.#http.request<{ tasks: Task[] }>("GET", `${this.#path}/tasks`)).tasks;
  }

  abortTask(task: string): Promise<View> {
    return this.#post(`tasks/${segment(task)}/abort`);
  }

  signal(task: string, name: string, value?: unknown, idempotencyKey?: string): Promise<View> {
    const headers = idempotencyKey === undefined ? undefined : { "idempotency-key": idempotencyKey };
    return this.#post(`tasks/${segment(task)}/signals/${segment(name)}`, value, headers);
  }

  #post(action: string, body?: unknown, headers?: Record<string, string>): Promise<View> {
    return this.#http.request("POST", `${this.#path}/${action}`, { body, headers });
  }
}
