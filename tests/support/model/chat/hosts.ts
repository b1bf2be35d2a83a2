// How the hosts that speak chat completions differ.

import type { Flavour } from "../request.ts";

export interface Host {
  /** Serves requests that have no key. */
  keyless?: boolean;
  /** Refuses fields it does not know; other hosts ignore them. */
  closed?: boolean;
  /** Top-level fields that it refuses although OpenAI takes them. */
  refuses?: string[];
  developerRole?: boolean;
  systemOnlyFirst?: boolean;
  /** Accepts a conversation that ends with the assistant. */
  prefill?: boolean;
  /** Refuses null or missing content, even beside tool calls. */
  needsContent?: boolean;
  /** Ignores `max_completion_tokens`. */
  onlyMaxTokens?: boolean;
  /** Counts the output limit against the context window. */
  reservesOutput?: boolean;
  /** The delta field for reasoning text, if it shows any. */
  reasoningField?: "reasoning" | "reasoning_content";
  refusedImageType?: string;
  /** Sends each call in one chunk. */
  wholeCalls?: boolean;
  /** Where usage goes: by default in a chunk of its own, and only when asked for. */
  usage?: "always" | "with_finish" | "never";
}

export const hosts: Record<Flavour, Host> = {
  openai: { closed: true, developerRole: true, prefill: true },
  openrouter: { developerRole: true, reservesOutput: true, reasoningField: "reasoning", usage: "always" },
  gemini: {
    closed: true,
    developerRole: true,
    refuses: [
      "store",
      "metadata",
      "safety_identifier",
      "prompt_cache_key",
      "prompt_cache_options",
      "prompt_cache_retention",
    ],
    refusedImageType: "image/gif",
    wholeCalls: true,
    usage: "with_finish",
  },
  deepseek: {
    onlyMaxTokens: true,
    reservesOutput: true,
    reasoningField: "reasoning_content",
    usage: "with_finish",
  },
  "llama-cpp": {
    keyless: true,
    systemOnlyFirst: true,
    reasoningField: "reasoning_content",
    refusedImageType: "image/webp",
  },
  ollama: {
    keyless: true,
    prefill: true,
    onlyMaxTokens: true,
    reasoningField: "reasoning",
    refusedImageType: "image/gif",
    wholeCalls: true,
  },
  cloudflare: {
    needsContent: true,
    onlyMaxTokens: true,
    reasoningField: "reasoning_content",
    usage: "always",
  },
  bare: { keyless: true, refuses: ["store"], needsContent: true, onlyMaxTokens: true, usage: "never" },
};

export const flavours = Object.keys(hosts) as Flavour[];
