// Errors, and each vendor's way of putting them.

import type { z } from "zod";
import type { Failure } from "./reply.ts";
import type { Api, Flavour } from "./request.ts";

export interface Fault {
  status: number;
  message: string;
  code?: string;
  param?: string;
}

export type Vendor = Flavour | "anthropic" | "responses";

export const vendorOf = (api: Api, flavour: Flavour): Vendor => (api === "chat" ? flavour : api);

export class Refusal extends Error {
  readonly fault: Fault;

  constructor(message: string, details: Partial<Fault> = {}) {
    super(message);
    this.fault = { status: 400, message, ...details };
  }
}

export function demand(condition: unknown, message: string, details?: Partial<Fault>): asserts condition {
  if (!condition) throw new Refusal(message, details);
}

export function parse<T>(shape: z.ZodType<T>, body: unknown): T {
  const result = shape.safeParse(body);
  if (result.success) return result.data;
  const problems = result.error.issues.map(({ path, message }) => `${path.join(".") || "body"}: ${message}`);
  throw new Refusal(problems.join("; "), { param: result.error.issues[0]?.path.join(".") });
}

export function faultFor(vendor: Vendor, failure: Failure): Fault {
  switch (failure) {
    case "rate_limit":
      return {
        status: 429,
        message: "Rate limit reached. Please try again later.",
        code: vendor === "anthropic" ? undefined : "rate_limit_exceeded",
      };
    case "overloaded":
      return { status: vendor === "anthropic" ? 529 : 503, message: "Overloaded" };
    case "server":
      return { status: 500, message: "The server had an error while processing your request." };
    case "quota":
      return quotas[vendor] ?? { status: 429, message: exceededQuota, code: "insufficient_quota" };
  }
}

const exceededQuota = "You exceeded your current quota, please check your plan and billing details.";

const quotas: Partial<Record<Vendor, Fault>> = {
  anthropic: {
    status: 429,
    message: "You have reached your API usage limits.",
    code: "enforced_spend_limit_reached",
  },
  openrouter: { status: 402, message: "Insufficient credits." },
  deepseek: { status: 402, message: "Insufficient Balance" },
  cloudflare: {
    status: 429,
    message: "You have used up your daily free allocation of neurons.",
    code: "3036",
  },
};

export function overflow(vendor: Vendor, tokens: number, window: number): Refusal {
  const maximum = `maximum context length is ${window} tokens. However,`;
  const messages: Record<Vendor, string> = {
    anthropic: `prompt is too long: ${tokens} tokens > ${window} maximum`,
    responses: "Your input exceeds the context window of this model. Please adjust your input and try again.",
    openai: `This model's ${maximum} your messages resulted in ${tokens} tokens.`,
    openrouter: `This endpoint's ${maximum} you requested about ${tokens} tokens.`,
    deepseek: `This model's ${maximum} you requested ${tokens} tokens.`,
    gemini: `The input token count (${tokens}) exceeds the maximum number of tokens allowed (${window}).`,
    "llama-cpp": `request (${tokens} tokens) exceeds the available context size (${window} tokens), try increasing it`,
    ollama: `prompt too long; exceeded max context length by ${tokens - window} tokens`,
    cloudflare: `The estimated number of input and maximum output tokens (${tokens}) exceeded this model context window limit (${window}).`,
    bare: `Input length (${tokens}) exceeds model's maximum context length (${window}).`,
  };
  if (vendor === "cloudflare") return new Refusal(messages[vendor], { status: 413, code: "5021" });
  const coded = vendor === "openai" || vendor === "responses";
  return new Refusal(messages[vendor], { code: coded ? "context_length_exceeded" : undefined });
}

const anthropicTypes: Record<number, string> = {
  401: "authentication_error",
  404: "not_found_error",
  413: "request_too_large",
  429: "rate_limit_error",
  500: "api_error",
  529: "overloaded_error",
};

const googleStatuses: Record<number, string> = {
  401: "UNAUTHENTICATED",
  404: "NOT_FOUND",
  429: "RESOURCE_EXHAUSTED",
  500: "INTERNAL",
  503: "UNAVAILABLE",
};

export function errorBody(vendor: Vendor, { status, message, code, param }: Fault): object {
  const type = status >= 500 ? "server_error" : "invalid_request_error";
  switch (vendor) {
    case "anthropic": {
      const details = code ? { error_code: code } : undefined;
      return {
        type: "error",
        error: { type: anthropicTypes[status] ?? type, message, details },
        request_id: null,
      };
    }
    case "gemini":
      return [{ error: { code: status, message, status: googleStatuses[status] ?? "INVALID_ARGUMENT" } }];
    case "openrouter":
      return { error: { code: status, message, metadata: { provider_name: null } } };
    case "llama-cpp":
      return { error: { code: status, message, type } };
    case "cloudflare": {
      const errors = [
        { code: Number(code) || (status === 429 ? 3040 : 5006), message: `AiError: ${message}` },
      ];
      return { success: false, errors, messages: [], result: {} };
    }
    default: {
      const openaiType = code === "insufficient_quota" ? code : status === 429 ? "requests" : type;
      return { error: { message, type: openaiType, param: param ?? null, code: code ?? null } };
    }
  }
}
