// Thinking signatures, which tie a block to its text, its model and everything before it.

import { demand } from "../faults.ts";
import { digest, seal, unseal } from "../seal.ts";
import type { ThinkingBlock } from "./shape.ts";

interface Claims {
  model: string;
  text: string;
  prefix: string;
  previous: string;
}

export type Mismatch = "model_binding_mismatch" | "prefix_binding_mismatch";

const ignored = new Set(["cache_control", "citations", "caller"]);

function canonical(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  const entries = Object.entries(value).filter(([key]) => !ignored.has(key));
  return Object.fromEntries(entries.toSorted(([a], [b]) => a.localeCompare(b)));
}

/** Follows a conversation block by block, through the request and on through its reply. */
export class Binding {
  readonly #model: string;
  #prefix = "";
  // Thinking is chained apart from the prefix: the oldest blocks may go, but none from the middle.
  #previous = "";

  constructor(model: string) {
    this.#model = model;
  }

  extend(role: string, content: unknown): void {
    this.#prefix = digest(this.#prefix, role, JSON.stringify(content, canonical));
  }

  sign(type: ThinkingBlock["type"], text: string): string {
    const claims: Claims = {
      model: this.#model,
      text: digest(text),
      prefix: this.#prefix,
      previous: this.#previous,
    };
    const signature = seal(type, claims);
    this.#previous = digest(signature);
    return signature;
  }

  verify(block: ThinkingBlock, at: string, checkPrefix: boolean): Mismatch | undefined {
    const [field, signature, text] =
      block.type === "thinking" ? ["signature", block.signature, block.thinking] : ["data", block.data, ""];
    const claims = unseal<Claims>(block.type, signature);
    demand(claims?.text === digest(text), `${at}: Invalid \`${field}\` in \`${block.type}\` block`);
    if (claims.model !== this.#model) return "model_binding_mismatch";
    const inPlace = claims.prefix === this.#prefix && (!this.#previous || claims.previous === this.#previous);
    if (checkPrefix && !inPlace) return "prefix_binding_mismatch";
    this.#previous = digest(signature);
    return undefined;
  }
}
