// The list of conversations. The server's list lags a little, so what this tab knows is laid over it.

import { type Everturn, type LiveState, type Summary, textOf } from "@everturn/client";
import { computed, signal } from "@preact/signals";
import { snippet } from "./format.ts";

const PAGE_LENGTH = 50;
/** How long what this tab saw counts for more than the server's list. */
const LAG_MS = 4000;

export interface Branch {
  summary: Summary;
  forks: Branch[];
}

export class Directory {
  readonly #client: Everturn;
  readonly #onError: (error: unknown) => void;
  readonly #listed = signal<Summary[]>([]);
  /** A `null` summary was deleted. */
  readonly #seen = signal(new Map<string, { summary: Summary | null; at: number }>());
  readonly next = signal<string | null>(null);
  /** The open conversation stays in the list even when it is older than the pages loaded. */
  watched: string | null = null;
  #hasPaged = false;

  readonly byId = computed(() => {
    const all = new Map(this.#listed.value.map((summary) => [summary.id, summary]));
    for (const [id, { summary }] of this.#seen.value) {
      if (summary) all.set(id, { ...summary, title: summary.title ?? all.get(id)?.title ?? null });
      else all.delete(id);
    }
    return all;
  });

  /** Forks under their parents. A family is as recent as its most recent member. */
  readonly tree = computed(() => {
    const recent = [...this.byId.value.values()].sort((a, b) => b.updated_at - a.updated_at);
    const branches = new Map<string, Branch>();
    const roots: Branch[] = [];
    const place = (summary: Summary): Branch => {
      if (branches.has(summary.id)) return branches.get(summary.id)!;
      const branch: Branch = { summary, forks: [] };
      branches.set(summary.id, branch);
      const parent = summary.parent && this.byId.value.get(summary.parent.id);
      // A younger conversation of that name has only reused the parent's id.
      (parent && parent.created_at <= summary.created_at ? place(parent).forks : roots).push(branch);
      return branch;
    };
    recent.forEach(place);
    return roots;
  });

  constructor(client: Everturn, onError: (error: unknown) => void) {
    this.#client = client;
    this.#onError = onError;
  }

  /** The ids, from the top of the list down. */
  inOrder(branches = this.tree.value): string[] {
    return branches.flatMap(({ summary, forks }) => [summary.id, ...this.inOrder(forks)]);
  }

  titleOf(id: string): string {
    return this.byId.value.get(id)?.title || "Untitled";
  }

  /** Replaces the first page, and keeps what was loaded after it. */
  async refresh(): Promise<void> {
    const askedAt = Date.now();
    const page = await this.#client.list({ limit: PAGE_LENGTH }).catch(this.#onError);
    if (!page) return;
    const oldest = page.next === null ? 0 : page.conversations.at(-1)!.updated_at;
    const older = this.#hasPaged ? this.#listed.value.filter((old) => old.updated_at <= oldest) : [];
    this.#setListed([...older, ...page.conversations]);
    if (!this.#hasPaged) this.next.value = page.next;
    const ids = new Set(this.#listed.value.map(({ id }) => id));
    const stays = (id: string, at: number) => at > askedAt - LAG_MS || (!ids.has(id) && id === this.watched);
    this.#seen.value = new Map([...this.#seen.value].filter(([id, { at }]) => stays(id, at)));
  }

  async loadMore(): Promise<void> {
    if (this.next.value === null) return;
    const page = await this.#client.list({ limit: PAGE_LENGTH, cursor: this.next.value });
    this.#hasPaged = true;
    this.#setListed([...this.#listed.value, ...page.conversations]);
    this.next.value = page.next;
  }

  observe(id: string, { view, entries, hasOlder, connection }: LiveState): void {
    if (!view || connection === "deleted") return this.forget(id);
    const { status, parent, created_at, updated_at, usage } = view;
    const opening = hasOlder ? undefined : entries.find(({ kind }) => kind === "user");
    const title = view.title || this.byId.peek().get(id)?.title || snippet(textOf(opening?.content)) || null;
    this.#see(id, { id, title, status, parent, created_at, updated_at, cost_usd: usage.cost_usd });
  }

  forget(id: string): void {
    this.#see(id, null);
  }

  #see(id: string, summary: Summary | null): void {
    this.#seen.value = new Map(this.#seen.peek()).set(id, { summary, at: Date.now() });
  }

  #setListed(summaries: Summary[]): void {
    this.#listed.value = [...new Map(summaries.map((summary) => [summary.id, summary])).values()];
  }
}
