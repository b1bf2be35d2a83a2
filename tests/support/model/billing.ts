// Token counts and the prompt cache.

import type { Usage } from "./request.ts";
import { digest } from "./seal.ts";

export const BYTES_PER_TOKEN = 4;
const IMAGE_TOKENS = 1000;
const LOOKBACK = 20;

/** One unit of a prompt: a tool, a block or a message. The cache matches whole pieces. */
export interface Piece {
  content: string;
  tokens: number;
  breakpoint: boolean;
}

export interface Bill {
  pieces: Piece[];
  /** Whether every prefix is cached, or only those that end at a breakpoint. */
  automatic: boolean;
  billsWrites: boolean;
}

const markers = new Set(["cache_control", "prompt_cache_breakpoint"]);
const framing = /^(type|id|.*_id|.*signature|encrypted_content|data|status|phase)$/;
const imageTypes = new Set(["image", "image_url", "input_image"]);

export function piece(value: unknown): Piece {
  let breakpoint = false;
  const content = JSON.stringify(value, (key, inner) => {
    if (!markers.has(key)) return inner;
    breakpoint ||= Boolean(inner);
    return undefined;
  });
  return { content, breakpoint, tokens: Math.ceil(visibleBytes(value) / BYTES_PER_TOKEN) };
}

function visibleBytes(value: unknown): number {
  if (typeof value === "string") return Buffer.byteLength(value);
  if (typeof value !== "object" || value === null) return 0;
  if ("type" in value && imageTypes.has(String(value.type))) return IMAGE_TOKENS * BYTES_PER_TOKEN;
  let bytes = 0;
  for (const [key, inner] of Object.entries(value)) {
    if (["input", "input_schema", "parameters"].includes(key))
      bytes += Buffer.byteLength(JSON.stringify(inner));
    else if (!markers.has(key) && !framing.test(key)) bytes += visibleBytes(inner);
  }
  return bytes;
}

export const totalTokens = (pieces: Piece[]) => pieces.reduce((sum, { tokens }) => sum + tokens, 0);

export const noUsage = (): Usage => ({ input: 0, cacheRead: 0, cacheWrite: 0, output: 0, reasoning: 0 });

export const promptTokens = (usage: Usage) => usage.input + usage.cacheRead + usage.cacheWrite;

/** Bills a prompt against the prefixes in `cache`, and adds the prompt's own. */
export function charge(cache: Set<string>, scope: string, { pieces, automatic, billsWrites }: Bill): Usage {
  let key = scope;
  let total = 0;
  let read = 0;
  let stored = 0;
  for (const [index, { content, tokens, breakpoint }] of pieces.entries()) {
    key = digest(key, content);
    total += tokens;
    const searched = automatic || pieces.slice(index, index + LOOKBACK).some((later) => later.breakpoint);
    if (searched && cache.has(key)) read = total;
    if (automatic || breakpoint) {
      cache.add(key);
      stored = total;
    }
  }
  const written = billsWrites ? stored - read : 0;
  return { ...noUsage(), input: total - read - written, cacheRead: read, cacheWrite: written };
}
