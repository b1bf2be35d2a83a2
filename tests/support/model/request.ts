// What a test sees of a request, the same for every API.

import type { IncomingHttpHeaders } from "node:http";

export type Api = "chat" | "responses" | "anthropic";

export type Flavour =
  | "openai"
  | "openrouter"
  | "gemini"
  | "deepseek"
  | "llama-cpp"
  | "ollama"
  | "cloudflare"
  | "bare";

export interface Tool {
  name: string;
  description: string;
  schema: Record<string, unknown>;
}

/** Base64 `data` with its `mediaType`, or a `url`, which is never fetched. */
export interface Image {
  mediaType?: string;
  data?: string;
  url?: string;
}

export interface Call {
  id: string;
  name: string;
  args: Record<string, unknown>;
}

export interface Result {
  callId: string;
  text: string;
  images: Image[];
  /** Only Anthropic has this flag. */
  isError: boolean;
}

/** Adjacent tool results form one message with the role `tool`. */
export interface Message {
  role: "system" | "user" | "assistant" | "tool";
  /** The text parts, joined by newlines. */
  text: string;
  parts: string[];
  /** Replayed reasoning that passed its checks; a redacted or hidden block is an empty string. */
  thinking: string[];
  images: Image[];
  calls: Call[];
  results: Result[];
}

/** Tokens billed. `input` excludes cache reads and writes; `output` includes `reasoning`. */
export interface Usage {
  input: number;
  cacheRead: number;
  cacheWrite: number;
  output: number;
  reasoning: number;
  /** US dollars, which only OpenRouter reports. */
  cost?: number;
}

export interface Prompt {
  model: string;
  /** The instructions ahead of the conversation. Later ones are in `messages`. */
  system: string;
  /** The tools on offer after any additions and removals. */
  tools: Tool[];
  messages: Message[];
  maxTokens: number | undefined;
}

export interface ModelRequest extends Prompt {
  api: Api;
  /** Always `openai` outside chat completions. */
  flavour: Flavour;
  /** The last text part that the user sent. */
  lastUserText: string;
  /** The tool results since the last assistant message. */
  results: Result[];
  body: Record<string, unknown>;
  rawBody: string;
  headers: IncomingHttpHeaders;
  /** Epoch milliseconds. */
  arrivedAt: number;
  /** Resolves only if the client hangs up before the reply ends. */
  disconnected: Promise<void>;
  /** The output counts grow as the reply streams. */
  usage: Usage;
}
