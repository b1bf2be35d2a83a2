// Cloudflare's AIChatAgent, with default settings.

import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { AIChatAgent, type OnChatMessageOptions } from "@cloudflare/ai-chat";
import { routeAgentRequest } from "agents";
import { convertToModelMessages, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

interface Env {
  MODEL_URL: string;
}

const adder = (amount: number) =>
  tool({
    description: `Adds ${amount} to x`,
    inputSchema: z.object({ x: z.number() }),
    execute: async ({ x }) => String(x + amount),
  });
const tools = { tool0: adder(0), tool1: adder(1), tool2: adder(2) };

export class Chat extends AIChatAgent<Env> {
  readonly #model = createOpenAICompatible({
    name: "mock",
    baseURL: this.env.MODEL_URL,
    apiKey: "mock",
    includeUsage: true,
  })("mock");

  override async onChatMessage(_: unknown, options?: OnChatMessageOptions): Promise<Response> {
    const messages = await convertToModelMessages(this.messages);
    const settings = {
      system: "You are a helpful assistant.",
      stopWhen: stepCountIs(10),
      abortSignal: options?.abortSignal,
    };
    return streamText({ model: this.#model, tools, messages, ...settings }).toUIMessageStreamResponse();
  }
}

export default {
  fetch: async (request, env) =>
    (await routeAgentRequest(request, env)) ?? new Response(null, { status: 404 }),
} satisfies ExportedHandler<Env>;
