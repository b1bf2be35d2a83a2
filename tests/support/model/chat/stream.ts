// The chunk stream of chat completions, with each host's habits.

import { promptTokens } from "../billing.ts";
import { type Accepted, cutInside, type OpenBlock, sse } from "../dialect.ts";
import { errorBody } from "../faults.ts";
import type { Block } from "../reply.ts";
import type { Flavour, Usage } from "../request.ts";
import { digest, newId, seal } from "../seal.ts";
import { hosts } from "./hosts.ts";
import type { Body } from "./shape.ts";

const finishReasons = { end: "stop", tool_use: "tool_calls", length: "length", refusal: "content_filter" };

/** Notes in `issued` the calls that came with OpenRouter's reasoning details. */
export function chatWriter(body: Body, flavour: Flavour, issued: Map<string, string>): Accepted["writer"] {
  return (write, usage) => {
    const { model } = body;
    const host = hosts[flavour];
    const head = {
      id: newId("chatcmpl-"),
      object: "chat.completion.chunk",
      created: Math.floor(Date.now() / 1000),
      model,
    };
    let calls = 0;
    let details = 0;
    const chunk = (delta: object, finish_reason: string | null = null, rest: object = {}) =>
      sse({ ...head, choices: [{ index: 0, delta, finish_reason }], ...rest });
    const keepAlive = () => {
      if (flavour === "openrouter") write(": OPENROUTER PROCESSING\n\n");
    };

    function openCall(name: string, id = newId("call_")): OpenBlock {
      const position = calls++;
      const index = flavour === "gemini" ? undefined : position;
      const signed = flavour === "gemini" && position === 0;
      const extra_content = signed ? { google: { thought_signature: seal("gemini", {}) } } : undefined;
      if (details > 0) issued.set(id, model);
      else issued.delete(id);
      const announce = (json: string) =>
        write(
          chunk({
            tool_calls: [{ index, id, type: "function", function: { name, arguments: json }, extra_content }],
          }),
        );
      if (host.wholeCalls) return { delta() {}, close: announce };
      announce("");
      return {
        delta: (json) => write(chunk({ tool_calls: [{ index, function: { arguments: json } }] })),
        close() {},
      };
    }

    function openThinking({ redacted, cutSignature }: Block & { step: "thinking" }): OpenBlock {
      const field = host.reasoningField;
      if (flavour !== "openrouter") {
        return { delta: (text) => field && write(chunk({ content: null, [field]: text })), close() {} };
      }
      const detail = {
        type: redacted ? "reasoning.encrypted" : "reasoning.text",
        format: "unknown",
        index: details++,
      };
      return {
        delta: (text) =>
          write(chunk({ content: "", reasoning: text, reasoning_details: [{ ...detail, text }] })),
        close(text) {
          const signature = seal("openrouter", { model, text: digest(text) });
          const frame = chunk({
            content: "",
            reasoning_details: [{ ...detail, [redacted ? "data" : "signature"]: signature }],
          });
          write(cutSignature ? cutInside(frame, signature) : frame);
        },
      };
    }

    return {
      start() {
        keepAlive();
        write(chunk({ role: "assistant", content: "" }));
      },
      open(block) {
        keepAlive();
        if (block.step === "text") return { delta: (content) => write(chunk({ content })), close() {} };
        return block.step === "call" ? openCall(block.name, block.id) : openThinking(block);
      },
      fail(fault) {
        if (flavour === "openrouter") write(chunk({ content: "" }, "error", errorBody(flavour, fault)));
        else write(sse(errorBody(flavour === "llama-cpp" ? flavour : "openai", fault)));
      },
      finish(stop) {
        const reason = flavour === "gemini" && stop === "tool_use" ? "stop" : finishReasons[stop];
        const reports =
          host.usage === "always" || (host.usage !== "never" && body.stream_options?.include_usage);
        const totals = reports ? { usage: usageOf(usage, flavour) } : undefined;
        write(chunk({}, reason, host.usage === "with_finish" ? totals : {}));
        if (totals && host.usage !== "with_finish") write(sse({ ...head, choices: [], ...totals }));
        if (flavour !== "bare") write("data: [DONE]\n\n");
      },
    };
  };
}

function usageOf(usage: Usage, flavour: Flavour): object {
  const prompt = promptTokens(usage);
  const totals = {
    prompt_tokens: prompt,
    completion_tokens: usage.output,
    total_tokens: prompt + usage.output,
  };
  const completion_tokens_details = { reasoning_tokens: usage.reasoning };
  if (flavour === "deepseek") {
    const cache = {
      prompt_cache_hit_tokens: usage.cacheRead,
      prompt_cache_miss_tokens: prompt - usage.cacheRead,
    };
    return { ...totals, ...cache, completion_tokens_details };
  }
  const prompt_tokens_details = { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite };
  // Gemini counts reasoning only in the total.
  if (flavour === "gemini")
    return { ...totals, completion_tokens: usage.output - usage.reasoning, prompt_tokens_details };
  return {
    ...totals,
    prompt_tokens_details,
    completion_tokens_details,
    cost: flavour === "openrouter" ? usage.cost : undefined,
  };
}
