import type { Conversation } from "./api.ts";
import { EverturnError } from "./http.ts";
import { type Address, Socket } from "./socket.ts";
import {
  apply,
  changeChild,
  type Connection,
  INITIAL,
  type LiveState,
  usageAddsUp,
  withEntries,
  withoutUnsent,
} from "./state.ts";
import type { Entry, Failure, Input, ServerEvent, Submission } from "./wire.ts";

export interface LiveOptions {
  /** With `false`, a conversation that does not exist is `missing` until the first `send()` creates it. */
  create?: boolean;
  /** How often to ping. A socket that stays silent through two pings is replaced. 10 s by default. */
  heartbeatMs?: number;
}

/** `event` is what changed the state, if the server sent it. */
export type Listener = (state: LiveState, event?: ServerEvent) => void;

interface Pending {
  id: string;
  frame: string;
  resolve(submission: Submission): void;
  reject(error: EverturnError): void;
}

const FIRST_DELAY_MS = 200;
const LONGEST_DELAY_MS = 5000;
const RESEND_DELAY_MS = 1000;
const REQUEST_TIMEOUT_MS = 60_000;
const FRAME_LIMIT = 16 * 1024 * 1024;
const PASSING_FAULTS = ["unavailable", "storage"];
const FINAL_STATUSES = [400, 401, 403];

/** 24 hex digits. Unlike `crypto.randomUUID`, it also works on a page served over plain HTTP. */
export function randomId(): string {
  const bytes = crypto.getRandomValues(new Uint8Array(12));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** A conversation's state, kept current across lost connections and restarts of the server. */
export class LiveConversation {
  readonly #conversation: Conversation;
  readonly #address: (after?: number) => Promise<Address>;
  readonly #options: LiveOptions;
  readonly #listeners = new Set<Listener>();
  /** Only the first is on the wire, so that a retry cannot change the order. */
  readonly #pending: Pending[] = [];
  readonly #followedChildren = new Set<number>();
  #state = INITIAL;
  #socket?: Socket;
  #failures = 0;
  #hasGap = false;
  #ending?: EverturnError;
  #olderPage?: Promise<void>;
  #resendTimer?: ReturnType<typeof setTimeout>;
  #endDelay = () => {};

  constructor(
    conversation: Conversation,
    address: (after?: number) => Promise<Address>,
    options: LiveOptions,
  ) {
    this.#conversation = conversation;
    this.#address = address;
    this.#options = options;
    queueMicrotask(() => void this.#stayConnected());
  }

  /** Replaced whole at each change, as React's `useSyncExternalStore` expects. */
  get state(): LiveState {
    return this.#state;
  }

  /** Returns the function that unsubscribes. */
  subscribe = (listener: Listener): (() => void) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  /** Resolves once the server has stored the input, however many connections that takes. */
  async send(input: string | Input): Promise<Submission> {
    if (this.#ending) throw this.#ending;
    const fields: Input = typeof input === "string" ? { content: input } : input;
    const unsent = { ...fields, request_id: fields.request_id ?? randomId() };
    const frame = JSON.stringify({ type: "submit", ...unsent });
    if (new Blob([frame]).size > FRAME_LIMIT) {
      throw new EverturnError({ code: "too_large", message: `the input is over ${FRAME_LIMIT} bytes` });
    }
    return new Promise((resolve, reject) => {
      if (this.#pending.push({ id: unsent.request_id, frame, resolve, reject }) === 1) this.#sendFirst();
      this.#set({ ...this.#state, unsent: [...this.#state.unsent, unsent] });
      this.retryNow();
    });
  }

  /** Adds a page of earlier entries. */
  loadOlder(limit = 50): Promise<void> {
    const { entries, hasOlder, view } = this.#state;
    if (!hasOlder) return Promise.resolve();
    this.#olderPage ??= this.#conversation
      .entries({ before: entries[0].seq, limit }, AbortSignal.timeout(REQUEST_TIMEOUT_MS))
      .then((page) => {
        if (this.#state.view?.created_at !== view?.created_at) return;
        this.#set({ ...withEntries(this.#state, page.entries), hasOlder: page.next !== null });
      })
      .finally(() => (this.#olderPage = undefined));
    return this.#olderPage;
  }

  /** Loads a sub-agent's history into `state.children`, and keeps it whole from then on. */
  async loadChild(child: number): Promise<void> {
    this.#followedChildren.add(child);
    const known = this.#state.children.get(child)?.entries ?? [];
    const after = known.findLastIndex((entry, index) => entry.seq === index + 1) + 1;
    for await (const entries of this.#pages(after, child)) {
      this.#set(changeChild(this.#state, child, (thread) => withEntries(thread, entries)));
    }
  }

  /** Skips the wait before the next attempt to connect, as when a device is online again. */
  retryNow(): void {
    this.#endDelay();
  }

  /** Disconnects. The conversation carries on, and sends that are not confirmed yet reject. */
  close(): void {
    this.#end("closed", new EverturnError({ code: "closed", message: "the connection was closed" }));
  }

  async #stayConnected(): Promise<void> {
    for (let isFirst = true; !this.#ending; isFirst = false) {
      let connection: Connection = "reconnecting";
      let refusal: EverturnError | undefined;
      try {
        if ((isFirst && this.#mayCreate()) || (await this.#prepare())) await this.#listen();
        else connection = "missing";
      } catch (error) {
        if (error instanceof EverturnError) refusal = error;
      }
      if (refusal && FINAL_STATUSES.includes(refusal.status ?? 0)) this.#end("failed", refusal);
      if (this.#ending) return;
      this.#set({ ...this.#state, connection, error: refusal });
      await this.#delay();
    }
  }

  #mayCreate(): boolean {
    return this.#options.create !== false || this.#pending.length > 0;
  }

  /**
   * Asks over HTTP whether to connect. A failed upgrade does not say why it failed, and opening the socket
   * would bring back a conversation that was deleted in the meantime.
   */
  async #prepare(): Promise<boolean> {
    const known = this.#state.view;
    try {
      const view = await this.#conversation.view(AbortSignal.timeout(REQUEST_TIMEOUT_MS));
      if (known && known.created_at !== view.created_at) this.#forgetHistory();
    } catch (error) {
      if (!(error instanceof EverturnError && ["not_found", "gone"].includes(error.code))) throw error;
      if (!known && error.code === "not_found") return this.#mayCreate() && this.#create();
      this.#endAsDeleted();
      return false;
    }
    if (this.#hasGap) {
      for await (const entries of this.#pages(this.#lastSeq() ?? 0)) {
        this.#set({ ...withEntries(this.#state, entries), text: "", thinking: "" });
      }
      this.#hasGap = false;
    }
    return true;
  }

  /** Opening the socket would do this too, but could not say why it failed. */
  async #create(): Promise<boolean> {
    try {
      await this.#conversation.configure({});
      return true;
    } catch (error) {
      // A token that may only read waits for someone else to create it.
      if (error instanceof EverturnError && error.status === 403 && this.#pending.length === 0) return false;
      throw error;
    }
  }

  /** The id was deleted and used again. */
  #forgetHistory(): void {
    this.#hasGap = false;
    this.#followedChildren.clear();
    this.#set({ ...INITIAL, connection: this.#state.connection, unsent: this.#state.unsent });
  }

  async #listen(): Promise<void> {
    const address = await this.#address(this.#lastSeq());
    if (this.#ending) return;
    // Patience grows with each failure, in case it is a large snapshot on a slow link that fails.
    const heartbeatMs = (this.#options.heartbeatMs ?? 10_000) * Math.min(1 + this.#failures, 4);
    this.#socket = new Socket(address, heartbeatMs, (event) => this.#receive(event));
    await this.#socket.closed;
  }

  #delay(): Promise<void> {
    const longest = Math.min(FIRST_DELAY_MS * 2 ** this.#failures++, LONGEST_DELAY_MS);
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, longest * (0.5 + Math.random() / 2));
      this.#endDelay = () => resolve(clearTimeout(timer));
      if (this.#ending) this.#endDelay();
    });
  }

  #receive(event: ServerEvent): void {
    const first =
      event.type === "snapshot" ? event.entries[0] : event.type === "entry" ? event.entry : undefined;
    if (first && first.seq > (this.#lastSeq() ?? Infinity) + 1) {
      this.#hasGap = true;
      return this.#socket?.close();
    }
    if (event.type === "deleted") return this.#endAsDeleted();
    if (event.type === "error" && event.error.code === "token_expired") return this.#socket?.close();
    // A listener may send, so the queue moves first.
    const isFirstAnswered = this.#settleFirst(event);
    const next = event.type === "snapshot" || isFirstAnswered ? this.#pending[0] : undefined;
    this.#set(apply(this.#state, event), event);
    if (next) this.#sendFirst();

    if (event.type === "snapshot") {
      this.#failures = 0;
      // If this fails the connection is down again, and the next snapshot repeats it.
      for (const child of this.#followedChildren) this.loadChild(child).catch(() => {});
    } else if (event.type === "status") {
      this.#reconcileUsage().catch(() => {});
    }
  }

  #settleFirst(event: ServerEvent): boolean {
    if (event.type === "accepted") this.#pending.shift()?.resolve(event.submission);
    else if (event.type === "error") return this.#refuseFirst(event.error);
    return event.type === "accepted";
  }

  #refuseFirst(failure: Failure): boolean {
    if (PASSING_FAULTS.includes(failure.code)) {
      this.#resendTimer = setTimeout(() => this.#sendFirst(), RESEND_DELAY_MS);
      return false;
    }
    const refused = this.#pending.shift();
    this.#state = withoutUnsent(this.#state, [refused?.id]);
    refused?.reject(new EverturnError(failure));
    return true;
  }

  #sendFirst(): void {
    clearTimeout(this.#resendTimer);
    if (this.#pending[0] && this.#state.connection === "open") this.#socket?.send(this.#pending[0].frame);
  }

  async #reconcileUsage(): Promise<void> {
    if (!this.#state.view || usageAddsUp(this.#state.view)) return;
    const { usage_by_model } = await this.#conversation.view();
    const view = { ...this.#state.view, usage_by_model };
    if (usageAddsUp(view)) this.#set({ ...this.#state, view });
  }

  async *#pages(start: number, child?: number): AsyncGenerator<Entry[]> {
    for (let after: number | null = start; after !== null && !this.#ending;) {
      const timeout = AbortSignal.timeout(REQUEST_TIMEOUT_MS);
      const page = await this.#conversation.entries({ after, child, limit: 1000 }, timeout);
      yield page.entries;
      after = page.next;
    }
  }

  #lastSeq(): number | undefined {
    return this.#state.entries.at(-1)?.seq;
  }

  #endAsDeleted(): void {
    this.#end("deleted", new EverturnError({ code: "gone", message: "the conversation was deleted" }));
  }

  #end(connection: Connection, error: EverturnError): void {
    if (this.#ending) return;
    this.#ending = error;
    this.#socket?.close();
    this.#endDelay();
    clearTimeout(this.#resendTimer);
    for (const { reject } of this.#pending.splice(0)) reject(error);
    this.#set({ ...this.#state, connection, error: connection === "failed" ? error : undefined });
  }

  #set(state: LiveState, event?: ServerEvent): void {
    this.#state = state;
    for (const listener of this.#listeners) listener(this.#state, event);
  }
}
