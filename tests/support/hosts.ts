// Every wire format and host that the model mock stands in for, as the app's configuration.

import type { AppOptions } from "./app.ts";
import type { Api, Flavour, MockModel } from "./model/index.ts";

export interface Host {
  title: string;
  /** A built-in provider's name selects its dialect, wherever `base_url` points. */
  model: string;
  api: Api;
  flavour?: Flavour;
  /** It needs its reasoning back within a tool loop. */
  replaysReasoning?: boolean;
}

export const FORMATS: Host[] = [
  { title: "Anthropic", model: "anthropic:claude-sonnet-5-6", api: "anthropic", replaysReasoning: true },
  { title: "OpenAI Responses", model: "openai:gpt-6.2-sol", api: "responses", replaysReasoning: true },
  { title: "OpenAI chat", model: "openai:gpt-4.1", api: "chat", flavour: "openai" },
];

const chatHost = (title: string, model: string, flavour: Flavour, replaysReasoning = true): Host => ({
  title,
  model,
  api: "chat",
  flavour,
  replaysReasoning,
});

export const HOSTS: Host[] = [
  ...FORMATS,
  { title: "an older Claude", model: "anthropic:claude-haiku-4-5", api: "anthropic", replaysReasoning: true },
  chatHost("OpenRouter", "openrouter:anthropic/claude-sonnet-5.6", "openrouter"),
  chatHost("Gemini", "gemini:gemini-3.8-flash", "gemini", false),
  chatHost("DeepSeek", "deepseek:deepseek-flash", "deepseek"),
  chatHost("Cloudflare", "cloudflare:@cf/qwen/qwen3.8-27b", "cloudflare"),
  chatHost("llama.cpp", "llama-cpp:small", "llama-cpp"),
  chatHost("Ollama", "ollama:qwen3:8b", "ollama"),
  chatHost("a minimal host", "local:small", "bare", false),
];

const API_NAMES = { chat: "openai-chat", responses: "openai-responses", anthropic: "anthropic" };

/** The `providers` table for these hosts. Of two with one name, the later wins. */
export function providers(mock: MockModel, hosts: Host[]): Record<string, object> {
  return Object.fromEntries(
    hosts.map(({ model, api, flavour }) => [
      model.split(":")[0],
      { api: API_NAMES[api], base_url: mock.baseUrl(api, flavour), api_key: "${MODEL_KEY}" },
    ]),
  );
}

export function using(host: Host, config: object = {}): AppOptions {
  return { config: ({ model }) => ({ model: host.model, providers: providers(model, [host]), ...config }) };
}
