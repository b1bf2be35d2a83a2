// All that ties the chat to Everturn.

import { Chat } from "@ai-sdk/react";
import {
  DefaultChatTransport,
  lastAssistantMessageIsCompleteWithApprovalResponses,
  lastAssistantMessageIsCompleteWithToolCalls,
  type UIMessage,
} from "ai";
import { authorization } from "./token.ts";

declare const EVERTURN_URL: string;
const api = `${EVERTURN_URL}/v1/chat`;
const RECONNECT_MS = 1000;
let streamsEnded = 0;

export const chat: Chat<UIMessage> = new Chat({
  // The token keeps each user's chats apart, so everyone can use the same id.
  id: "main",
  transport: new DefaultChatTransport({
    api,
    headers: authorization,
    // Everturn has the history, and reads only the end of an upload.
    prepareSendMessagesRequest: ({ id, messages, trigger, messageId }) => ({
      body: { id, messages: messages.slice(-2), trigger, messageId },
    }),
  }),
  sendAutomaticallyWhen: (state) =>
    lastAssistantMessageIsCompleteWithApprovalResponses(state) ||
    lastAssistantMessageIsCompleteWithToolCalls(state),
  onToolCall({ toolCall: { toolName, toolCallId } }) {
    if (toolName !== "time_zone") return;
    const output = Intl.DateTimeFormat().resolvedOptions().timeZone;
    // Awaiting this here would wait for the stream that is waiting for us.
    void chat.addToolOutput({ tool: toolName, toolCallId, output });
  },
  onFinish({ message, isDisconnect, isError }) {
    streamsEnded++;
    const hasExpired = isError && chat.error?.message === "the token has expired";
    // Once an answer has begun, the question is stored and the run goes on without us.
    if ((isDisconnect || hasExpired) && chat.lastMessage?.id === message.id) void reconnect();
  },
});

async function call(method: string, path: string): Promise<Response> {
  const response = await fetch(`${api}/${chat.id}/${path}`, { method, headers: await authorization() });
  if (!response.ok) throw new Error((await response.json()).error.message);
  return response;
}

/** Shows the newest messages, then follows the answer in flight. If that ends in between, it loads again. */
export async function load(onLoaded?: () => void): Promise<void> {
  for (const before = streamsEnded; streamsEnded === before;) {
    const { messages, running } = await (await call("GET", "messages")).json();
    chat.messages = messages;
    chat.clearError();
    onLoaded?.();
    if (!running) return;
    await chat.resumeStream();
    if (chat.error && streamsEnded === before) throw chat.error;
  }
}

async function reconnect(): Promise<void> {
  await new Promise((resolve) => setTimeout(resolve, RECONNECT_MS));
  if (chat.status === "error") await load().catch(reconnect);
}

/** The SDK's own `stop` only disconnects. This ends the run, and with it the stream. */
export async function stop(): Promise<void> {
  await call("POST", "stop");
}
