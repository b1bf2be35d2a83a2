// What the script that writes the stored data and the test that opens it have in common.

import { once } from "node:events";
import path from "node:path";
import { WebSocket } from "ws";
import { type BotOptions } from "../slack/bot.ts";
import {
  type App,
  asksForSummary,
  Feed,
  type Mocks,
  type ModelRequest,
  type Step,
  text,
  thinking,
  toolCall,
} from "../support/index.ts";

/** A directory of SQLite files for each class of object, and what the Slack workspace held. */
export const DATA = path.join(import.meta.dirname, "0.1");
export const APPROVER = "UBOSS";
export const SUMMARY = "They talked.";

/** Waits for people last over a century, so that they are open on whatever day the test runs. */
const FOR_EVER = 2 ** 32 - 1;

export const OPTIONS: BotOptions = {
  slack: { approvers: [APPROVER] },
  config: ({ tools }: Mocks) => {
    const tool = (name: string, fields = {}) => ({ url: tools.url(name), ...fields });
    return {
      extensions: ["todos", "subagent", "schedule", "codemode", "workspace"],
      approval_timeout_seconds: FOR_EVER,
      cache_warmings: 1,
      codemode: { text_models: ["anthropic:claude-haiku-4-5"] },
      tools: {
        lookup: tool("lookup", { replay_safe: true }),
        deploy: tool("deploy"),
        refund: tool("refund", { approval: true }),
        count: tool("count", { exposure: "deferred" }),
      },
      client_tools: { locate: { description: "Where the user is", timeout_seconds: FOR_EVER } },
      mcp: { issues: { url: tools.url("mcp"), enabled: false } },
      memory: { idle_seconds: 1 },
    };
  },
};

export type Call = [tool: string, args: Record<string, unknown>];
export const calling = (...calls: Call[]) => `call ${JSON.stringify(calls)}`;

/** The model makes the calls that a message lists, and repeats their results. Anything else it echoes. */
export function replyTo(request: ModelRequest): Step[] {
  const { messages, results, lastUserText } = request;
  if (asksForSummary(request) || lastUserText.includes("<record>")) return [text(SUMMARY)];
  if (messages.findLast(({ role }) => role !== "system")!.role === "tool") {
    return [text(results.map((result) => result.text).join(" | "))];
  }
  const calls: Call[] | null = JSON.parse(/call (\[.*\])$/s.exec(lastUserText)?.[1] ?? "null");
  const steps = calls?.map(([tool, args]) => toolCall(tool, args)) ?? [text(`Re: ${lastUserText}`)];
  return [thinking("Hm."), ...steps];
}

/** Plays `everturn attach` on a made-up machine, so that nothing of the real one is stored. */
export async function attach({ worker, api }: App, conversation: string, claim: "vacant" | "resume") {
  const url = `${worker.url}/v1/conversations/${conversation}/attach?process=p1`;
  const [socket, messages] = [new WebSocket(url, { headers: api.headers }), new Feed<any>()];
  socket.on("message", (data) => messages.push(JSON.parse(String(data)))).on("error", () => {});
  await once(socket, "open");
  const send = (message: object) => socket.send(JSON.stringify(message));
  const machine = { process: "p1", host: "laptop", system: "linux", directory: "/shop" };
  send({ type: "hello", claim, machine: { ...machine, needs_approval: false, servers: {} } });
  await messages.next(({ type }) => type === "welcome");
  return { send, asked: () => messages.next(({ type }) => type === "ask") };
}
