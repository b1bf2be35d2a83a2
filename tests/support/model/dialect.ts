// The contract between the server and each API's validation and streaming.

import type { IncomingHttpHeaders } from "node:http";
import type { Bill } from "./billing.ts";
import type { Fault } from "./faults.ts";
import type { ImageLimits } from "./images.ts";
import type { Block, StopReason } from "./reply.ts";
import type { Flavour, Prompt, Usage } from "./request.ts";

export interface Incoming {
  body: unknown;
  headers: IncomingHttpHeaders;
  flavour: Flavour;
  /** What earlier replies of this server left behind, for checking replays. */
  issued: Map<string, string>;
  unverified: boolean;
}

export interface Accepted {
  prompt: Prompt;
  bill: Bill;
  imageLimits: ImageLimits;
  writer(write: (frame: string) => void, usage: Usage): Writer;
}

/** Turns a reply into one API's events. At most one block is open at a time. */
export interface Writer {
  start(): void;
  open(block: Block): OpenBlock;
  fail(fault: Fault): void;
  finish(reason: StopReason): void;
}

export interface OpenBlock {
  delta(text: string): void;
  /** `truncated` means that the output limit ended the block. */
  close(whole: string, truncated: boolean): void;
}

export const EVENT_STREAM = "text/event-stream; charset=utf-8";

export function sse(data: unknown, event?: string): string {
  return `${event ? `event: ${event}\n` : ""}data: ${JSON.stringify(data)}\n\n`;
}

/** A frame up to the middle of the signature in it. */
export function cutInside(frame: string, signature: string): string {
  return frame.slice(0, frame.indexOf(signature) + signature.length / 2);
}
