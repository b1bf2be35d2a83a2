// The conversations that this tab is connected to: the open one, and any with input still to deliver.

import type { Conversation, Input, LiveConversation, LiveState, ServerEvent, Unsent } from "@everturn/client";
import { EverturnError, randomId } from "@everturn/client";
import { type Signal, signal } from "@preact/signals";
import type { Account } from "./account.ts";
import { Draft } from "./draft.ts";
import { slot } from "./storage.ts";

export class Session {
  readonly api: Conversation;
  readonly live: LiveConversation;
  /** Changes at most once a frame. */
  readonly state: Signal<LiveState>;
  readonly draft: Draft;
  readonly #account: Account;
  readonly #sentHere = new Set<string>();
  #frame = 0;

  constructor(account: Account, id: string, draft: Draft, onUnsentChange: () => void) {
    this.#account = account;
    this.api = account.client.conversation(id);
    this.live = this.api.live({ create: false });
    this.state = signal(this.live.state);
    this.draft = draft;
    let last = this.live.state;
    this.live.subscribe((state, event) => {
      const previous = last;
      last = state;
      if (!this.#frame) this.#frame = requestAnimationFrame(() => this.#draw());
      if (state.view !== previous.view || state.connection === "deleted")
        account.directory.observe(id, state);
      if (state.error) account.report(state.error, true);
      if (event) this.#recoverWithdrawn(event);
      if (state.unsent !== previous.unsent || state.connection !== previous.connection) onUnsentChange();
    });
  }

  send(input: Input): void {
    const request_id = input.request_id ?? randomId();
    this.#sentHere.add(request_id);
    this.live.send({ ...input, request_id }).catch((error) => {
      // A closed session's input is still stored, for when its user signs in again.
      if (error instanceof EverturnError && error.code === "closed") return;
      this.draft.restore(input.content);
      this.#account.report(error);
    });
  }

  stop(): Promise<void> {
    return this.#account.attempt(() => this.api.abort());
  }

  #draw(): void {
    this.#frame = 0;
    this.state.value = this.live.state;
  }

  /** Stop withdraws what is queued. Its author gets it back to edit. */
  #recoverWithdrawn(event: ServerEvent): void {
    if (event.type !== "settled" || !this.#sentHere.delete(event.submission.id)) return;
    if (event.submission.content) this.draft.restore(event.submission.content);
  }
}

export class Sessions {
  readonly #account: Account;
  readonly #connected = new Map<string, Session>();
  readonly #drafts = new Map<string | null, Draft>();
  /** Outlasts a reload, so that input is resent under the same request id. */
  readonly #outbox;
  #openId: string | null = null;
  #isSuspended = false;
  /** Whether leaving the page would lose input. */
  hasUnsaved = false;

  constructor(account: Account) {
    this.#account = account;
    this.#outbox = slot<[string, readonly Unsent[]][]>("sessionStorage", `unsent.${account.me.user ?? ""}`);
    for (const [id, inputs] of this.#outbox.read() ?? []) {
      for (const input of inputs) this.#connect(id).send(input);
    }
  }

  /** Makes this the open conversation. A new chat has no session. */
  open(id: string | null): Session | undefined {
    this.#openId = this.#account.directory.watched = id;
    this.#closeIdle();
    return id === null ? undefined : this.#connect(id);
  }

  draftOf(id: string | null): Draft {
    if (!this.#drafts.has(id)) this.#drafts.set(id, new Draft());
    return this.#drafts.get(id)!;
  }

  retryNow(): void {
    for (const { live } of this.#connected.values()) live.retryNow();
  }

  /** Disconnects, and leaves unsent input stored. */
  suspend(): void {
    this.#isSuspended = true;
    for (const { live } of this.#connected.values()) live.close();
  }

  #connect(id: string): Session {
    if (!this.#connected.has(id)) {
      this.#connected.set(id, new Session(this.#account, id, this.draftOf(id), () => this.#saveUnsent()));
    }
    return this.#connected.get(id)!;
  }

  #saveUnsent(): void {
    if (this.#isSuspended) return;
    const all = [...this.#connected].map(([id, session]): [string, readonly Unsent[]] => [id, owed(session)]);
    const waiting = all.filter(([, inputs]) => inputs.length > 0);
    this.hasUnsaved = !this.#outbox.write(waiting) && waiting.length > 0;
    this.#closeIdle();
  }

  #closeIdle(): void {
    for (const [id, session] of this.#connected) {
      if (id === this.#openId || owed(session).length > 0) continue;
      this.#connected.delete(id);
      session.live.close();
    }
  }
}

export function hasEnded({ connection }: LiveState): boolean {
  return connection === "deleted" || connection === "failed";
}

function owed({ live: { state } }: Session): readonly Unsent[] {
  return hasEnded(state) ? [] : state.unsent;
}
