// The event stream of Anthropic Messages.

import { type Accepted, cutInside, type OpenBlock, sse } from "../dialect.ts";
import { errorBody } from "../faults.ts";
import type { Block } from "../reply.ts";
import { objectIn } from "../rules.ts";
import { newId } from "../seal.ts";
import type { Binding, Mismatch } from "./binding.ts";

export interface Dropped {
  type: "thinking_dropped";
  path: string;
  reason: Mismatch;
}

interface Setting {
  model: string;
  binding: Binding;
  longCache: boolean;
  hidesThinking: boolean;
  dropped: Dropped[] | undefined;
}

const stopReasons = { end: "end_turn", tool_use: "tool_use", length: "max_tokens", refusal: "refusal" };

const event = (type: string, fields: object = {}) => sse({ type, ...fields }, type);

export function anthropicWriter({
  model,
  binding,
  longCache,
  hidesThinking,
  dropped,
}: Setting): Accepted["writer"] {
  return (write, usage) => {
    let index = -1;
    const begin = (content_block: object) =>
      write(event("content_block_start", { index: ++index, content_block }));
    const change = (delta: object) => event("content_block_delta", { index, delta });
    const end = () => write(event("content_block_stop", { index }));

    function openText(): OpenBlock {
      begin({ type: "text", text: "", citations: null });
      return {
        delta: (text) => write(change({ type: "text_delta", text })),
        close(text) {
          // Blank text cannot be sent back, so it is no part of the prefix.
          if (text.trim()) binding.extend("assistant", { type: "text", text });
          end();
        },
      };
    }

    function openCall(name: string, id = newId("toolu_")): OpenBlock {
      begin({ type: "tool_use", id, name, input: {}, caller: { type: "direct" } });
      const delta = (partial_json: string) => write(change({ type: "input_json_delta", partial_json }));
      delta("");
      return {
        delta,
        close(json) {
          binding.extend("assistant", { type: "tool_use", id, name, input: objectIn(json) ?? {} });
          end();
        },
      };
    }

    function openThinking({ redacted, cutSignature }: Block & { step: "thinking" }): OpenBlock {
      if (redacted) {
        begin({ type: "redacted_thinking", data: binding.sign("redacted_thinking", "") });
        return { delta() {}, close: end };
      }
      begin({ type: "thinking", thinking: "", signature: "" });
      return {
        delta(thinking) {
          if (!hidesThinking) write(change({ type: "thinking_delta", thinking }));
        },
        close(text) {
          const signature = binding.sign("thinking", hidesThinking ? "" : text);
          const frame = change({ type: "signature_delta", signature });
          if (cutSignature) return write(cutInside(frame, signature));
          write(frame);
          end();
        },
      };
    }

    return {
      start() {
        const { input, cacheRead, cacheWrite } = usage;
        const message = {
          id: newId("msg_"),
          type: "message",
          role: "assistant",
          model,
          content: [],
          stop_reason: null,
          stop_sequence: null,
          stop_details: null,
          input_transformations: dropped,
          usage: {
            input_tokens: input,
            cache_read_input_tokens: cacheRead,
            cache_creation_input_tokens: cacheWrite,
            cache_creation: {
              ephemeral_5m_input_tokens: longCache ? 0 : cacheWrite,
              ephemeral_1h_input_tokens: longCache ? cacheWrite : 0,
            },
            output_tokens: 1,
            service_tier: "standard",
          },
        };
        write(event("message_start", { message }) + event("ping"));
      },
      open(block) {
        if (block.step === "text") return openText();
        return block.step === "call" ? openCall(block.name, block.id) : openThinking(block);
      },
      fail: (fault) => write(sse(errorBody("anthropic", fault), "error")),
      finish(reason) {
        const stop_details =
          reason === "refusal" ? { type: "refusal", category: null, explanation: null } : null;
        const delta = { stop_reason: stopReasons[reason], stop_sequence: null, stop_details };
        const totals = {
          input_tokens: null,
          cache_read_input_tokens: null,
          cache_creation_input_tokens: null,
          output_tokens: usage.output,
          output_tokens_details: { thinking_tokens: usage.reasoning },
        };
        write(event("message_delta", { delta, usage: totals }) + event("message_stop"));
      },
    };
  };
}
