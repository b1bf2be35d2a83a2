// The request body of Anthropic Messages, without server tools and documents.

import { z } from "zod";
import { mediaTypes } from "../images.ts";
import { identifier, jsonObject, partsOf, streaming } from "../rules.ts";

const cache_control = z
  .strictObject({ type: z.literal("ephemeral"), ttl: z.enum(["5m", "1h"]).optional() })
  .nullish();

const tagged = <Type extends string, Fields extends z.ZodRawShape>(type: Type, fields: Fields) =>
  z.strictObject({ type: z.literal(type), ...fields });

const text = tagged("text", {
  text: z.string().regex(/\S/, "text content blocks must contain non-whitespace text"),
  citations: z.array(jsonObject).nullish(),
  cache_control,
});

const image = tagged("image", {
  source: z.discriminatedUnion("type", [
    tagged("base64", { media_type: z.enum(mediaTypes), data: z.string() }),
    tagged("url", { url: z.url({ protocol: /^https$/ }) }),
  ]),
  cache_control,
});

/** Where a field is optional, the empty string means no content. */
const optionalParts = <Part extends z.ZodType>(part: Part) =>
  z.preprocess((value) => (value === "" ? [] : value), partsOf(part)).default([]);

const toolResult = tagged("tool_result", {
  tool_use_id: identifier(64),
  content: optionalParts(z.discriminatedUnion("type", [text, image])),
  is_error: z.boolean().optional(),
  cache_control,
});

const toolUse = tagged("tool_use", {
  id: identifier(64),
  name: z.string().min(1).max(200),
  input: jsonObject,
  caller: tagged("direct", {}).optional(),
  cache_control,
});

const thinking = tagged("thinking", { thinking: z.string(), signature: z.string() });
const redacted = tagged("redacted_thinking", { data: z.string() });

const tool = z.strictObject({
  type: z.literal("custom").nullish(),
  name: identifier(128),
  description: z.string().optional(),
  input_schema: jsonObject,
  input_examples: z.array(jsonObject).optional(),
  strict: z.boolean().optional(),
  defer_loading: z.boolean().optional(),
  eager_input_streaming: z.boolean().nullish(),
  cache_control,
});

const reference = tagged("tool_reference", { name: z.string() });

const addition = tagged("tool_addition", {
  tool: z.discriminatedUnion("type", [reference, tagged("tool_definition", { definition: tool })]),
  cache_control,
});

const removal = tagged("tool_removal", { tool: reference, cache_control });

const turn = <Role extends string, Part extends z.ZodType>(role: Role, part: Part) =>
  z.strictObject({ role: z.literal(role), content: partsOf(part) });

const thinkingOptions = {
  display: z.enum(["summarized", "omitted"]).nullish(),
  block_binding: z
    .strictObject({ prefix_mismatch_behavior: z.enum(["error", "drop_block"]).nullish() })
    .nullish(),
};

const parallel = { disable_parallel_tool_use: z.boolean().optional() };

export const shape = z.strictObject({
  model: z.string().min(1),
  max_tokens: z.int().min(1),
  stream: streaming,
  system: optionalParts(text),
  messages: z
    .array(
      z.discriminatedUnion("role", [
        turn("user", z.discriminatedUnion("type", [text, image, toolResult])),
        turn("assistant", z.discriminatedUnion("type", [text, thinking, redacted, toolUse])),
        turn("system", z.discriminatedUnion("type", [text, addition, removal])),
      ]),
    )
    .min(1),
  tools: z.array(tool).default([]),
  tool_choice: z
    .discriminatedUnion("type", [
      tagged("auto", parallel),
      tagged("any", parallel),
      tagged("tool", { name: z.string(), ...parallel }),
      tagged("none", {}),
    ])
    .optional(),
  thinking: z
    .discriminatedUnion("type", [
      tagged("adaptive", thinkingOptions),
      tagged("enabled", { budget_tokens: z.int().min(1024), ...thinkingOptions }),
      tagged("between_tools", {}),
      tagged("disabled", {}),
    ])
    .optional(),
  output_config: z
    .strictObject({
      effort: z.enum(["low", "medium", "high", "xhigh", "max"]).nullish(),
      format: jsonObject.nullish(),
    })
    .optional(),
  cache_control,
  metadata: z.strictObject({ user_id: z.string().max(512).nullish() }).optional(),
  service_tier: z.enum(["auto", "standard_only"]).optional(),
  speed: z.enum(["standard", "fast"]).nullish(),
  inference_geo: z.string().nullish(),
  stop_sequences: z.array(z.string().regex(/\S/)).optional(),
  temperature: z.number().min(0).max(1).optional(),
  top_p: z.number().min(0).max(1).optional(),
  top_k: z.int().min(0).optional(),
});

export type Body = z.infer<typeof shape>;
export type Turn = Body["messages"][number];
export type Content = Turn["content"][number];
export type ToolDefinition = z.infer<typeof tool>;
export type ThinkingBlock = z.infer<typeof thinking | typeof redacted>;
