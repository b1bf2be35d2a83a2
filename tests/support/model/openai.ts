// What OpenAI's two APIs share: common fields and the rules of each model.

import { z } from "zod";
import { demand } from "./faults.ts";
import type { Tool } from "./request.ts";
import { identifier, jsonObject, streaming } from "./rules.ts";

export const effort = z.enum(["none", "minimal", "low", "medium", "high", "xhigh", "max"]);

const ttl = z.enum(["30m", "12h"]).optional();

export const breakpoint = z.strictObject({ mode: z.literal("explicit"), ttl }).optional();

export const commonFields = {
  model: z.string().min(1),
  stream: streaming,
  store: z.boolean().nullish(),
  temperature: z.number().min(0).max(2).nullish(),
  top_p: z.number().min(0).max(1).nullish(),
  parallel_tool_calls: z.boolean().nullish(),
  metadata: z.record(z.string(), z.string()).nullish(),
  service_tier: z.string().nullish(),
  safety_identifier: z.string().max(64).nullish(),
  user: z.string().optional(),
  prompt_cache_key: z.string().max(64).nullish(),
  prompt_cache_retention: z.enum(["in_memory", "24h"]).nullish(),
  prompt_cache_options: z.strictObject({ mode: z.enum(["implicit", "explicit"]).optional(), ttl }).optional(),
};

export const functionFields = {
  name: identifier(64),
  description: z.string().nullish(),
  parameters: jsonObject.nullish(),
  strict: z.boolean().nullish(),
};

export function toolOf({ name, description, parameters }: z.infer<z.ZodObject<typeof functionFields>>): Tool {
  return { name, description: description ?? "", schema: parameters ?? { type: "object" } };
}

/** The GPT generation, with the o-series counted as 5, or undefined for an unknown model. */
export function generation(model: string): number | undefined {
  if (/^o\d/.test(model)) return 5;
  const version = /^gpt-(\d+(\.\d+)?)/.exec(model)?.[1];
  return version ? Number(version) : undefined;
}

function efforts(model: string, version: number): string[] {
  if (version < 5) return [];
  const levels = ["low", "medium", "high"];
  if (version === 5 && model.startsWith("gpt")) levels.push("minimal");
  if (version >= 5.1 && !/-pro|-astra|-cyber|^gpt-6\.\d/.test(model)) levels.push("none");
  if (version >= 5.2) levels.push("xhigh");
  if (version >= 5.6) levels.push("max");
  return levels;
}

function outputLimit(model: string, version: number): number {
  if (model.startsWith("o")) return 100_000;
  return version >= 5 ? 128_000 : version === 4.1 ? 32_768 : 16_384;
}

export function checkModelParameters(
  body: z.infer<z.ZodObject<typeof commonFields>>,
  asked: { effort: string | null | undefined; maxTokens: number | undefined; breakpoints: number },
): void {
  demand(asked.breakpoints <= 4, "At most 4 prompt cache breakpoints may be provided.");
  const version = generation(body.model);
  if (version === undefined) return;
  const unsupported = (param: string, supported: boolean) =>
    demand(supported, `Unsupported parameter: '${param}' is not supported with this model.`, {
      code: "unsupported_parameter",
      param,
    });
  if (asked.effort)
    unsupported(`reasoning effort ${asked.effort}`, efforts(body.model, version).includes(asked.effort));
  const reasons = asked.effort ? asked.effort !== "none" : version === 5 || version >= 5.5;
  unsupported("temperature", !reasons || (body.temperature ?? 1) === 1);
  unsupported("top_p", !reasons || (body.top_p ?? 1) === 1);
  unsupported("prompt_cache_options", version >= 5.6 || !body.prompt_cache_options);
  unsupported("prompt_cache_breakpoint", version >= 5.6 || asked.breakpoints === 0);
  const limit = outputLimit(body.model, version);
  demand((asked.maxTokens ?? 0) <= limit, `max_tokens is too large: this model supports at most ${limit}.`);
}

export const billsCacheWrites = (model: string) => (generation(model) ?? 0) >= 5.6;
