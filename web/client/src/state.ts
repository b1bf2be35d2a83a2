// A conversation's live state, and how each event changes it. Nothing here is mutated.

import { immutableJSONPatch } from "immutable-json-patch";
import type { EverturnError } from "./http.ts";
import type { Entry, Input, ServerEvent, Snapshot, Usage, View } from "./wire.ts";

/**
 * `missing`: it does not exist yet. `deleted`, `failed` and `closed` are final; `failed` means that the
 * server refuses the token or the id.
 */
export type Connection = "connecting" | "open" | "reconnecting" | "missing" | "deleted" | "failed" | "closed";

/** A history, and what is being written after it. */
export interface Thread {
  entries: readonly Entry[];
  /** The answer in flight. */
  text: string;
  /** The reasoning in flight. */
  thinking: string;
  /** What running tools have written, by call id. */
  toolOutput: ReadonlyMap<string, string>;
}

export type Unsent = Input & { request_id: string };

export interface LiveState extends Thread {
  connection: Connection;
  /** Why the server refused the last attempt to connect. */
  error?: EverturnError;
  /** Absent until the first snapshot. */
  view?: View;
  /** Whether `loadOlder()` has more. From the oldest on, `entries` has no gaps. */
  hasOlder: boolean;
  /** Sub-agents by number. A history is whole only after `loadChild()`. */
  children: ReadonlyMap<number, Thread>;
  /** Input that the server has not confirmed yet, oldest first. */
  unsent: readonly Unsent[];
}

const NOTHING_IN_FLIGHT = { text: "", thinking: "", toolOutput: new Map<string, string>() };
const EMPTY: Thread = { entries: [], ...NOTHING_IN_FLIGHT };

export const INITIAL: LiveState = {
  ...EMPTY,
  connection: "connecting",
  hasOlder: false,
  children: new Map(),
  unsent: [],
};

export function apply(state: LiveState, event: ServerEvent): LiveState {
  if (event.type === "snapshot") return restart(state, event);
  if (!state.view) return state;
  const view = applyToView(state.view, event);
  if (event.type === "child") {
    return changeChild({ ...state, view }, event.conversation, (child) => applyToThread(child, event.event));
  }
  const stored =
    event.type === "entry" ? event.entry.submission : "submission" in event && event.submission.id;
  const next = { ...applyToThread(state, event), view };
  return stored ? withoutUnsent(next, [stored]) : next;
}

export function withoutUnsent(state: LiveState, ids: (string | undefined)[]): LiveState {
  const unsent = state.unsent.filter((input) => !ids.includes(input.request_id));
  return unsent.length === state.unsent.length ? state : { ...state, unsent };
}

export function changeChild(state: LiveState, child: number, change: (thread: Thread) => Thread): LiveState {
  return {
    ...state,
    children: new Map(state.children).set(child, change(state.children.get(child) ?? EMPTY)),
  };
}

export function withEntries<T extends Thread>(thread: T, more: readonly Entry[]): T {
  const last = thread.entries.at(-1)?.seq ?? 0;
  if (more.length === 0) return thread;
  if (more[0].seq > last) return { ...thread, entries: [...thread.entries, ...more] };
  const bySeq = new Map([...more, ...thread.entries].map((entry) => [entry.seq, entry]));
  return { ...thread, entries: [...bySeq.values()].sort((a, b) => a.seq - b.seq) };
}

function restart(old: LiveState, { view, entries, text, thinking, in_flight }: Snapshot): LiveState {
  const children = new Map([...old.children].map(([id, child]) => [id, { ...child, ...NOTHING_IN_FLIGHT }]));
  let state = withEntries<LiveState>(
    { ...old, ...NOTHING_IN_FLIGHT, view, text, thinking, children },
    entries,
  );
  for (const { conversation, call_id, text: written } of in_flight) {
    const event: ServerEvent =
      call_id === null ? { type: "delta", text: written } : { type: "tool_output", call_id, text: written };
    state = apply(state, conversation === 0 ? event : { type: "child", conversation, event });
  }
  const stored = [...entries.map((entry) => entry.submission), ...view.submissions.map(({ id }) => id)];
  const hasOlder = (state.entries[0]?.seq ?? 1) > 1;
  return withoutUnsent({ ...state, connection: "open", error: undefined, hasOlder }, stored);
}

function applyToThread<T extends Thread>(thread: T, event: ServerEvent): T {
  switch (event.type) {
    case "delta":
      return { ...thread, text: thread.text + event.text };
    case "thinking":
      return { ...thread, thinking: thread.thinking + event.text };
    case "tool_output": {
      const output = (thread.toolOutput.get(event.call_id) ?? "") + event.text;
      return { ...thread, toolOutput: new Map(thread.toolOutput).set(event.call_id, output) };
    }
    case "entry": {
      const { kind, call_id } = event.entry;
      const next = withEntries(thread, [event.entry]);
      if (kind === "assistant") return { ...next, text: "", thinking: "" };
      if (kind !== "tool_result") return next;
      return { ...next, toolOutput: new Map([...next.toolOutput].filter(([id]) => id !== call_id)) };
    }
    default:
      return thread;
  }
}

function applyToView(view: View, event: ServerEvent): View {
  switch (event.type) {
    case "entry":
      return charge(append(view, event.entry), event.entry);
    case "child":
      return event.event.type === "entry" ? charge(view, event.event.entry) : view;
    case "queued":
      return { ...view, submissions: [...view.submissions, event.submission] };
    case "settled":
      return { ...view, submissions: view.submissions.filter(({ id }) => id !== event.submission.id) };
    case "status": {
      const approvals = event.more_approvals ? view.approvals : event.approvals;
      return { ...view, status: event.status, approvals, usage: event.usage };
    }
    case "approval_requested":
      return { ...view, approvals: [...view.approvals, event.approval] };
    case "approval_closed":
      return { ...view, approvals: view.approvals.filter(({ id }) => id !== event.id) };
    case "settings": {
      // A setting that the event leaves out has been unset.
      const kept = Object.entries(view).filter(([name]) => !SETTINGS.includes(name));
      return { ...(Object.fromEntries(kept) as View), ...event.settings };
    }
    case "document": {
      const document = immutableJSONPatch(view.documents[event.name] ?? null, event.patch);
      return { ...view, documents: { ...view.documents, [event.name]: document } };
    }
    default:
      return view;
  }
}

const SETTINGS = [
  "model",
  "instructions",
  "thinking",
  "extensions",
  "tools",
  "max_cost_usd",
  "budgets",
  "environment",
  "project",
  "title",
];

function append(view: View, entry: Entry): View {
  const isAnswer = entry.kind === "assistant" && !entry.aborted;
  const last_error = entry.error ?? (isAnswer ? null : view.last_error);
  const next = { ...view, last_error, last_seq: entry.seq, updated_at: entry.at };
  if (!entry.submission) return next;
  const running = { id: entry.submission, status: "running" as const };
  const others = view.submissions.filter(({ id }) => id !== running.id);
  const queued = others.filter(({ status }) => status === "queued");
  return {
    ...next,
    submissions: [...others.filter(({ status }) => status !== "queued"), running, ...queued],
  };
}

function charge(view: View, { model, usage }: Entry): View {
  if (!model || !usage) return view;
  const usage_by_model = { ...view.usage_by_model, [model]: sum(usage, view.usage_by_model[model]) };
  return { ...view, usage_by_model, usage: sum(usage, view.usage) };
}

function sum(a: Usage, b: Usage | undefined): Usage {
  const total = { ...a };
  for (const name of Object.keys(a) as (keyof Usage)[]) total[name] += b?.[name] ?? 0;
  return total;
}

/** False after a request that left no entry to add up, such as a tool's own question to a model. */
export function usageAddsUp({ usage, usage_by_model }: View): boolean {
  const tokens = ({ input_tokens, output_tokens }: Usage) => input_tokens + output_tokens;
  return Object.values(usage_by_model).reduce((all, one) => all + tokens(one), 0) === tokens(usage);
}
