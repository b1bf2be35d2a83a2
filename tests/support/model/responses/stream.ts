// The event stream of OpenAI Responses.

import { promptTokens } from "../billing.ts";
import { type Accepted, cutInside, type OpenBlock, sse } from "../dialect.ts";
import { generation } from "../openai.ts";
import type { Phase } from "../reply.ts";
import { digest, newId, seal } from "../seal.ts";
import type { Body } from "./shape.ts";

/** A replayed message may have no id, so it is known by its text and the question before it. */
export const phaseKey = (model: string, question: string, text: string, phase: string) =>
  digest(model, question, text, phase);

const statusOf = (truncated: boolean) => (truncated ? "incomplete" : "completed");

/** Notes in `issued` the phase of each message and the reasoning that each item depends on. */
export function responsesWriter(
  body: Body,
  question: string,
  issued: Map<string, string>,
): Accepted["writer"] {
  return (write, usage) => {
    const { model } = body;
    const output: object[] = [];
    const response = {
      id: newId("resp_"),
      object: "response",
      created_at: Math.floor(Date.now() / 1000),
      status: "in_progress",
      model,
      output,
      error: null,
      incomplete_details: null,
      usage: null,
    };
    let sequence = 0;
    let reasoningId: string | undefined;
    const event = (type: string, fields: object) =>
      sse({ type, sequence_number: sequence++, ...fields }, type);
    const send = (type: string, fields: object) => write(event(`response.${type}`, fields));

    function begin(item: { id: string; [field: string]: unknown }) {
      const output_index = output.length;
      if (reasoningId && item.type !== "reasoning") issued.set(item.id, reasoningId);
      send("output_item.added", { output_index, item });
      return {
        update: (type: string, fields: object) => send(type, { item_id: item.id, output_index, ...fields }),
        done(fields: object) {
          output.push({ ...item, ...fields });
          return event("response.output_item.done", { output_index, item: output.at(-1) });
        },
      };
    }

    function openText(scripted: Phase | undefined): OpenBlock {
      const phase = (generation(model) ?? Infinity) >= 5.3 ? scripted : undefined;
      const item = begin({
        id: newId("msg_"),
        type: "message",
        role: "assistant",
        status: "in_progress",
        phase,
        content: [],
      });
      const empty = { type: "output_text", text: "", annotations: [], logprobs: [] };
      item.update("content_part.added", { content_index: 0, part: empty });
      return {
        delta: (delta) => item.update("output_text.delta", { content_index: 0, delta, logprobs: [] }),
        close(text, truncated) {
          const part = { ...empty, text };
          if (phase) issued.set(phaseKey(model, question, text, phase), phase);
          item.update("output_text.done", { content_index: 0, text, logprobs: [] });
          item.update("content_part.done", { content_index: 0, part });
          write(item.done({ status: statusOf(truncated), content: [part] }));
        },
      };
    }

    function openCall(name: string, call_id = newId("call_")): OpenBlock {
      const item = begin({
        id: newId("fc_"),
        type: "function_call",
        status: "in_progress",
        call_id,
        name,
        arguments: "",
      });
      return {
        delta: (delta) => item.update("function_call_arguments.delta", { delta }),
        close(json, truncated) {
          item.update("function_call_arguments.done", { arguments: json });
          write(item.done({ status: statusOf(truncated), arguments: json }));
        },
      };
    }

    function openReasoning(summarised: boolean, cutSignature = false): OpenBlock {
      const id = (reasoningId = newId("rs_"));
      const encrypted = seal("responses", { id });
      // Only the copy in the `done` event is whole.
      const item = begin({ id, type: "reasoning", summary: [], encrypted_content: encrypted.slice(0, 40) });
      const summary = (type: string, fields: object) => {
        if (summarised) item.update(`reasoning_summary_${type}`, { summary_index: 0, ...fields });
      };
      summary("part.added", { part: { type: "summary_text", text: "" } });
      return {
        delta: (delta) => summary("text.delta", { delta }),
        close(text) {
          const part = { type: "summary_text", text };
          summary("text.done", { text });
          summary("part.done", { part });
          const frame = item.done({ summary: summarised ? [part] : [], encrypted_content: encrypted });
          write(cutSignature ? cutInside(frame, encrypted) : frame);
        },
      };
    }

    return {
      start() {
        send("created", { response });
        send("in_progress", { response });
      },
      open(block) {
        if (block.step === "text") return openText(block.phase);
        if (block.step === "call") return openCall(block.name, block.id);
        return openReasoning(Boolean(body.reasoning?.summary) && !block.redacted, block.cutSignature);
      },
      fail({ code = "server_error", message }) {
        write(event("error", { code, message, param: null }));
        send("failed", { response: { ...response, status: "failed", error: { code, message } } });
      },
      finish(stop) {
        const totals = {
          input_tokens: promptTokens(usage),
          input_tokens_details: { cached_tokens: usage.cacheRead, cache_write_tokens: usage.cacheWrite },
          output_tokens: usage.output,
          output_tokens_details: { reasoning_tokens: usage.reasoning },
          total_tokens: promptTokens(usage) + usage.output,
        };
        const reason = { end: null, tool_use: null, length: "max_output_tokens", refusal: "content_filter" }[
          stop
        ];
        const status = statusOf(reason !== null);
        send(status, {
          response: { ...response, status, incomplete_details: reason && { reason }, usage: totals },
        });
      },
    };
  };
}
