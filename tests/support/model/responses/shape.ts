// The request body of OpenAI Responses, without built-in tools and files.

import { z } from "zod";
import { breakpoint, commonFields, effort, functionFields } from "../openai.ts";
import { identifier, jsonObject, partsOf } from "../rules.ts";

const inputPart = z.discriminatedUnion("type", [
  z.strictObject({ type: z.literal("input_text"), text: z.string(), prompt_cache_breakpoint: breakpoint }),
  z.strictObject({
    type: z.literal("input_image"),
    image_url: z.string(),
    detail: z.enum(["low", "high", "auto", "original"]).nullish(),
    prompt_cache_breakpoint: breakpoint,
  }),
]);

const outputPart = z.discriminatedUnion("type", [
  z.strictObject({
    type: z.literal("output_text"),
    text: z.string(),
    annotations: z.array(jsonObject).optional(),
    logprobs: z.array(jsonObject).optional(),
  }),
  z.strictObject({ type: z.literal("refusal"), refusal: z.string() }),
]);

const item = <Type extends string>(type: Type, idPrefix: string) => ({
  type: z.literal(type),
  id: identifier(64).startsWith(idPrefix).nullish(),
  status: z.enum(["in_progress", "completed", "incomplete"]).nullish(),
});

const tool = z.strictObject({ type: z.literal("function"), ...functionFields });
const callId = z.string().min(1).max(64);
const texts = (type: string) => z.array(z.strictObject({ type: z.literal(type), text: z.string() }));

const inputItem = z.discriminatedUnion("type", [
  z.discriminatedUnion("role", [
    z.strictObject({
      ...item("message", "msg"),
      role: z.enum(["user", "system", "developer"]),
      content: partsOf(inputPart, "input_text"),
    }),
    z.strictObject({
      ...item("message", "msg"),
      role: z.literal("assistant"),
      content: partsOf(outputPart, "output_text"),
      phase: z.enum(["commentary", "final_answer"]).nullish(),
    }),
  ]),
  z.strictObject({
    ...item("reasoning", "rs"),
    summary: texts("summary_text"),
    content: texts("reasoning_text").max(0).nullish(),
    encrypted_content: z.string().nullish(),
  }),
  z.strictObject({
    ...item("function_call", "fc"),
    call_id: callId,
    name: identifier(64),
    arguments: z.string(),
  }),
  z.strictObject({
    ...item("function_call_output", "fc"),
    call_id: callId,
    output: partsOf(inputPart, "input_text"),
  }),
  z.strictObject({ ...item("additional_tools", ""), role: z.literal("developer"), tools: z.array(tool) }),
  z.strictObject({ type: z.literal("item_reference"), id: z.string() }),
]);

/** A string is one user message, and an item with no type is a message. */
function spellOut(input: unknown): unknown {
  const items = typeof input === "string" ? [{ role: "user", content: input }] : input;
  return Array.isArray(items) ? items.map((fields) => ({ type: "message", ...fields })) : items;
}

export const shape = z.strictObject({
  ...commonFields,
  input: z.preprocess(spellOut, z.array(inputItem).min(1)),
  instructions: z.string().nullish(),
  max_output_tokens: z.int().min(16).nullish(),
  tools: z.array(tool).default([]),
  tool_choice: z
    .union([
      z.enum(["none", "auto", "required"]),
      z.strictObject({ type: z.literal("function"), name: z.string() }),
    ])
    .optional(),
  reasoning: z
    .strictObject({
      effort: effort.nullish(),
      summary: z.enum(["auto", "concise", "detailed"]).nullish(),
      context: z.enum(["auto", "current_turn", "all_turns"]).nullish(),
    })
    .nullish(),
  include: z.array(z.enum(["reasoning.encrypted_content", "message.output_text.logprobs"])).nullish(),
  text: z
    .strictObject({ format: jsonObject.optional(), verbosity: z.enum(["low", "medium", "high"]).nullish() })
    .optional(),
  truncation: z.enum(["auto", "disabled"]).nullish(),
  stream_options: z.strictObject({ include_obfuscation: z.boolean().optional() }).nullish(),
  previous_response_id: z.null("Previous response not found: this mock stores none").optional(),
});

export type Body = z.infer<typeof shape>;
export type Item = z.infer<typeof inputItem>;
export type Part = z.infer<typeof inputPart | typeof outputPart>;
