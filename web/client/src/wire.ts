// The JSON that the server sends and takes. Times are milliseconds since 1970.

import type { JSONPatchDocument } from "immutable-json-patch";

export type Status = "idle" | "running" | "waiting" | "paused";
export type Right = "read" | "write" | "approve" | "signal";
export type StopReason = "end" | "length" | "refusal";

export interface Failure {
  code: string;
  message: string;
}

export interface TextBlock {
  type: "text";
  text: string;
}

export interface ImageBlock {
  type: "image";
  media_type?: string;
  /** The file, in base64. */
  data: string;
}

export interface ToolCall {
  type: "tool_call";
  id: string;
  name: string;
  arguments: Record<string, unknown>;
  malformed?: string;
}

export type Block = TextBlock | ImageBlock | ToolCall | { type: "thinking"; text: string };

export interface Usage {
  input_tokens: number;
  output_tokens: number;
  cache_read_tokens: number;
  cache_write_tokens: number;
  cost_usd: number;
  /** Tokens of models with no known price, which `cost_usd` leaves out. */
  unpriced_tokens: number;
}

export interface Entry {
  seq: number;
  /** An extension's own kind has a dot in its name. */
  kind:
    | "user"
    | "assistant"
    | "tool_result"
    | "system"
    | "compaction"
    | "reset"
    | "rewind"
    | "error"
    | `${string}.${string}`;
  at: number;
  content: Block[];
  submission?: string;
  author?: string;
  model?: string;
  usage?: Usage;
  stop?: StopReason;
  /** The answer was cut off. */
  aborted?: boolean;
  /** It was a person who cut it off. */
  stopped?: boolean;
  call_id?: string;
  tool?: string;
  is_error?: boolean;
  /** `tool_result`: what a person answered, if the call needed approval. */
  decision?: { approved: boolean; reason: string | null; by: string | null };
  /** `rewind`: the last earlier entry that still counts. */
  to?: number;
  keep_from?: number;
  error?: Failure;
  data?: unknown;
}

export interface Settings {
  model?: string;
  instructions?: string;
  thinking?: string;
  extensions?: string[];
  tools?: string[];
  max_turns?: number;
  max_cost_usd?: number;
  budgets?: string[];
  environment?: string;
  project?: string;
  title?: string;
}

/** `null` makes a setting follow the configuration again. */
export type SettingsPatch = { [Name in keyof Settings]?: Settings[Name] | null };

export interface Input {
  content?: string | (TextBlock | ImageBlock)[];
  request_id?: string;
  author?: string;
  when_busy?: "follow_up" | "steer" | "reject";
  append_only?: boolean;
  /** Hides what follows this entry first. With content that is an edit; without, the model answers again. */
  rewind_to?: number;
}

export interface Submission {
  id: string;
  status: "queued" | "running" | "waiting" | "done" | "unanswered";
  text?: string;
  seq?: number;
  stop?: StopReason;
  reason?: string;
  message?: string;
  /** Present while it is queued, and afterwards if Stop kept it from the history. */
  content?: Block[];
}

export interface Approval {
  id: string;
  tool: string;
  arguments: Record<string, unknown>;
  call_id?: string;
  expires_at?: number;
}

export interface Task {
  id: string;
  kind: string;
  status: "running" | "waiting" | "paused" | "stopping" | "blocked";
  conversation: number;
  background: boolean;
  owner?: string;
  name?: string;
  call_id?: string;
  until?: number;
  signal?: string;
  waits_for?: string[];
  interruptions?: number;
  reason?: string;
}

export interface Parent {
  id: string;
  at: number;
}

export interface View extends Settings {
  id: string;
  status: Status;
  usage: Usage;
  usage_by_model: Record<string, Usage>;
  approvals: Approval[];
  /** Those that have not settled: the run's, then the queue. */
  submissions: Submission[];
  documents: Record<string, unknown>;
  blocked: Task[];
  last_error: Failure | null;
  last_seq: number;
  parent: Parent | null;
  created_at: number;
  updated_at: number;
}

export interface Page {
  entries: Entry[];
  next: number | null;
}

export interface Summary {
  id: string;
  title: string | null;
  status: Status;
  cost_usd: number;
  parent: Parent | null;
  created_at: number;
  updated_at: number;
}

export interface Listing {
  conversations: Summary[];
  next: string | null;
}

/** What a token may do. */
export interface Me {
  owner: boolean;
  user: string | null;
  /** The only conversation that it reaches. */
  conversation: string | null;
  /** What the ids that it reaches start with. */
  prefix: string | null;
  rights: Right[];
  expires_at: number | null;
}

export interface TokenRequest {
  user: string;
  conversation?: string;
  rights?: Right[];
  ttl_seconds?: number;
  daily_budget_usd?: number;
}

export interface MintedToken {
  token: string;
  expires_at: number;
  prefix: string | null;
}

export interface Snapshot extends Page {
  type: "snapshot";
  view: View;
  text: string;
  thinking: string;
  in_flight: { conversation: number; call_id: string | null; text: string }[];
}

export type ServerEvent =
  | Snapshot
  | { type: "delta" | "thinking"; text: string }
  | { type: "tool_output"; call_id: string; text: string }
  | { type: "entry"; entry: Entry }
  | { type: "queued" | "settled" | "accepted"; submission: Submission }
  | { type: "status"; status: Status; approvals: Approval[]; more_approvals?: true; usage: Usage }
  | { type: "approval_requested"; approval: Approval }
  | { type: "approval_closed"; id: string }
  | { type: "settings"; settings: Settings }
  | { type: "document"; name: string; patch: JSONPatchDocument }
  | { type: "child"; conversation: number; event: ServerEvent }
  | { type: "error"; error: Failure; request_id: string | null }
  | { type: "deleted" };
