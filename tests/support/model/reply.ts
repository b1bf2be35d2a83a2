// The vocabulary in which tests script replies.

import type { ModelRequest, Usage } from "./request.ts";

export type Failure = "rate_limit" | "quota" | "overloaded" | "server";
export type StopReason = "end" | "tool_use" | "length" | "refusal";
export type Phase = "commentary" | "final_answer";

/** Steps that may also stand between the deltas of a block. */
export type Control =
  | { step: "pause"; ms: number }
  | { step: "wait"; until: Promise<unknown> }
  | { step: "stall" | "drop" | "end_early" }
  | { step: "error"; failure: Failure }
  | { step: "raw"; bytes: string | Uint8Array };

export type Deltas = string | (string | Control)[];

export type Block =
  | { step: "text"; deltas: Deltas; phase?: Phase }
  | { step: "thinking"; deltas: Deltas; redacted?: boolean; cutSignature?: boolean }
  | { step: "call"; deltas: Deltas; name: string; id?: string };

export type Step =
  | Block
  | Control
  | { step: "usage"; usage: Partial<Usage> }
  | { step: "stop"; reason: StopReason };

export type HttpError = { headers: Record<string, string> } & (
  | { failure: Failure }
  | { status: number; body: string }
);

/** A bare string is short for `[text(string)]`. */
export type Reply = string | Step[] | HttpError;

/** No response headers are sent until it returns. */
export type Responder = (request: ModelRequest) => Reply | Promise<Reply>;

/** Adjacent text steps continue one block. `phase` defaults to commentary if a call follows. */
export const text = (deltas: Deltas, phase?: Phase): Step => ({ step: "text", deltas, phase });

/** One signed block. Its text is sent only where the real service would send it. */
export const thinking = (deltas: Deltas): Step => ({ step: "thinking", deltas });

export const redactedThinking = (): Step => ({ step: "thinking", deltas: [], redacted: true });

/** A thinking block, half of its signature, and then a dropped connection. */
export const cutInSignature = (deltas: Deltas): Step => ({ step: "thinking", deltas, cutSignature: true });

/** An object is sent as JSON in two fragments; a string or a list of deltas is sent as it is. */
export function toolCall(name: string, args: Record<string, unknown> | Deltas = {}, id?: string): Step {
  if (typeof args === "string" || Array.isArray(args)) return { step: "call", name, id, deltas: args };
  const json = JSON.stringify(args);
  return { step: "call", name, id, deltas: [json.slice(0, 2), json.slice(2)] };
}

export const pause = (ms: number): Control => ({ step: "pause", ms });
export const waitFor = (until: Promise<unknown>): Control => ({ step: "wait", until });

/** Silence on an open connection until the client gives up. */
export const stall = (): Control => ({ step: "stall" });

/** Breaks the connection. A client may lose what it has not read yet. */
export const drop = (): Control => ({ step: "drop" });

/** Ends the HTTP response properly, but without the terminal event. */
export const endEarly = (): Control => ({ step: "end_early" });

/** The vendor's error event after HTTP 200, which ends the stream. */
export const streamError = (failure: Failure = "overloaded"): Control => ({ step: "error", failure });

/** Writes these bytes into the stream unframed. */
export const raw = (bytes: string | Uint8Array): Control => ({ step: "raw", bytes });

/** Replaces the counted figures, wherever it stands in the reply. */
export const usage = (figures: Partial<Usage>): Step => ({ step: "usage", usage: figures });

export const stopReason = (reason: StopReason): Step => ({ step: "stop", reason });

/** `retryAfter` is seconds or an HTTP date. */
export const rateLimited = (retryAfter?: number | string): HttpError => ({
  failure: "rate_limit",
  headers: retryAfter === undefined ? {} : { "retry-after": String(retryAfter) },
});

export const quotaExhausted = (): HttpError => ({ failure: "quota", headers: {} });
export const overloaded = (): HttpError => ({ failure: "overloaded", headers: {} });

/** Any status. The body is empty by default; anything but a string is sent as JSON. */
export function httpError(
  status: number,
  body: unknown = "",
  headers: Record<string, string> = {},
): HttpError {
  if (typeof body === "string") return { status, body, headers };
  return { status, body: JSON.stringify(body), headers: { "content-type": "application/json", ...headers } };
}
