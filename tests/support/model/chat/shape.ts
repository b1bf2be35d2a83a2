// The request body of chat completions, as each host reads it.

import { z } from "zod";
import { breakpoint, commonFields, effort, functionFields } from "../openai.ts";
import type { Flavour } from "../request.ts";
import { identifier, jsonObject, partsOf } from "../rules.ts";
import { hosts } from "./hosts.ts";

export function shapeFor(flavour: Flavour) {
  const host = hosts[flavour];
  const object = <Fields extends z.ZodRawShape>(fields: Fields) =>
    host.closed ? z.strictObject(fields) : z.object(fields);
  /** A field of one host, which the others refuse or ignore like any unknown field. */
  const only = <Field extends z.ZodType>(owner: Flavour, field: Field) => {
    const foreign = host.closed ? z.undefined("Unknown parameter") : z.unknown().transform(() => undefined);
    return (flavour === owner ? field : foreign).optional() as z.ZodOptional<Field>;
  };

  const cache_control = only(
    "openrouter",
    z.object({ type: z.literal("ephemeral"), ttl: z.enum(["5m", "1h"]).optional() }),
  );
  const text = object({
    type: z.literal("text"),
    text: z.string(),
    cache_control,
    prompt_cache_breakpoint: only("openai", breakpoint),
  });
  const image = object({
    type: z.literal("image_url"),
    image_url: object({ url: z.string(), detail: z.enum(["auto", "low", "high"]).optional() }),
    cache_control,
  });
  const callId = z
    .string()
    .min(1)
    .max(flavour === "openai" ? 40 : 256);
  const name = z.string().optional();
  const call = object({
    id: callId,
    type: z.literal("function"),
    function: object({ name: identifier(64), arguments: z.string() }),
    extra_content: only("gemini", object({ google: object({ thought_signature: z.string() }) })),
  });
  const reasoningDetail = z.object({
    type: z.enum(["reasoning.text", "reasoning.encrypted", "reasoning.summary"]),
    text: z.string().nullish(),
    signature: z.string().nullish(),
    data: z.string().optional(),
  });

  const message = z.discriminatedUnion("role", [
    object({
      role: z.enum(host.developerRole ? ["system", "developer"] : ["system"]),
      content: partsOf(text),
      name,
    }),
    object({ role: z.literal("user"), content: partsOf(z.discriminatedUnion("type", [text, image])), name }),
    object({
      role: z.literal("assistant"),
      content: partsOf(text).nullish(),
      name,
      refusal: z.string().nullish(),
      tool_calls: z.array(call).min(1).optional(),
      reasoning_content: host.closed ? z.undefined("Unknown parameter").optional() : z.string().nullish(),
      reasoning: host.closed ? z.undefined("Unknown parameter").optional() : z.string().nullish(),
      reasoning_details: only("openrouter", z.array(reasoningDetail)),
    }),
    object({ role: z.literal("tool"), content: partsOf(text), tool_call_id: callId, name }),
  ]);

  return object({
    ...commonFields,
    messages: z.array(message).min(1),
    max_tokens: z.int().min(1).nullish(),
    max_completion_tokens: z.int().min(1).nullish(),
    stream_options: object({
      include_usage: z.boolean().optional(),
      include_obfuscation: z.boolean().optional(),
    }).nullish(),
    tools: z
      .array(object({ type: z.literal("function"), function: object(functionFields) }))
      .min(1)
      .max(128)
      .optional(),
    tool_choice: z
      .union([
        z.enum(["none", "auto", "required"]),
        object({ type: z.literal("function"), function: object({ name: z.string() }) }),
      ])
      .optional(),
    reasoning_effort: (flavour === "gemini" ? effort.exclude(["xhigh", "max"]) : effort).nullish(),
    response_format: jsonObject.optional(),
    stop: z.union([z.string(), z.array(z.string()).max(4)]).nullish(),
    n: z.literal(1).nullish(),
    seed: only("openai", z.int().nullable()),
    frequency_penalty: only("openai", z.number().nullable()),
    presence_penalty: z.number().nullish(),
    verbosity: only("openai", z.enum(["low", "medium", "high"]).nullable()),
    extra_body: only("gemini", jsonObject),
    thinking: only("deepseek", object({ type: z.enum(["enabled", "disabled"]) })),
    cache_control,
  });
}

export type Body = z.infer<ReturnType<typeof shapeFor>>;
export type Turn = Body["messages"][number];
