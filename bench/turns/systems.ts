// The systems that are compared: how each is built, and its own client protocol.

import { once } from "node:events";
import { mkdirSync } from "node:fs";
import path from "node:path";
import { WebSocket } from "ws";
import { run } from "../../scripts/lib/run.ts";
import { build, builtWorker } from "../../scripts/lib/rust.ts";
import type { Options, Workerd } from "../../tests/support/workerd.ts";

export const PEERS = path.join(import.meta.dirname, "../peers");
export const TOKEN = "owner-token-for-the-benchmark";
const headers = { authorization: `Bearer ${TOKEN}` };

export interface Chat {
  /** Resolves to the answer's length. `shown` is told the length so far. */
  turn(text: string, shown: (length: number) => void): Promise<number>;
  close(): void;
}

export interface System {
  name: string;
  /** Builds it, and says how to run it. */
  prepare(modelUrl: string): Options;
  connect(worker: Workerd, id: string): Promise<Chat>;
  /** The cheapest request that starts a conversation's object. */
  touch(worker: Workerd, id: string): Promise<Response>;
  /** Returns the names of the objects that it wrote to. */
  fork?(worker: Workerd, id: string): Promise<string[]>;
}

interface Turn {
  text: string;
  shown(length: number): void;
  finish(length: number): void;
}

/** `receive` returns true for the frame that says the conversation is attached. */
async function chat(
  url: string,
  ask: (text: string) => string,
  receive: (frame: any, turn?: Turn) => boolean,
): Promise<Chat> {
  const socket = new WebSocket(url, { headers, perMessageDeflate: false });
  let turn: Turn | undefined;
  socket.on("message", (data) => receive(JSON.parse(String(data)), turn) && socket.emit("attached"));
  await once(socket, "attached");
  socket.on("error", () => {});
  return {
    close: () => socket.terminate(),
    turn: (text, shown) =>
      new Promise((finish) => {
        turn = { text: "", shown, finish };
        socket.send(ask(text));
      }),
  };
}

function bundle(name: string, modelUrl: string): Options {
  const dir = builtWorker(`bench-${name}`, "release");
  mkdirSync(dir, { recursive: true });
  // The settings with which wrangler bundles, and minified. Only a real deployment has `cloudflare:email`.
  run(path.join(PEERS, "node_modules/.bin/esbuild"), [
    path.join(PEERS, `${name}-worker.ts`),
    `--outfile=${dir}/worker.js`,
    "--bundle",
    "--minify",
    "--keep-names",
    "--format=esm",
    "--target=es2024",
    "--log-level=error",
    "--conditions=workerd,worker,browser",
    '--define:process.env.NODE_ENV="production"',
    ...["cloudflare:workers", "node:*", "path", "os"].map((module) => `--external:${module}`),
    `--alias:cloudflare:email=${path.join(PEERS, "no-email.ts")}`,
  ]);
  return { build: dir, precompiled: true, objects: { Chat: "Chat" }, vars: { MODEL_URL: modelUrl } };
}

export const everturn: System = {
  name: "Everturn",
  prepare(base_url) {
    const dir = builtWorker("everturn-app", "release");
    build(["--out-dir", dir]);
    const EVERTURN = {
      model: "mock:mock",
      instructions: "You are a helpful assistant.",
      providers: { mock: { api: "openai-chat", base_url, api_key: "mock" } },
      models: {
        "mock:mock": { context_window: 200_000, max_output_tokens: 8000, price: { input: 1, output: 1 } },
      },
    };
    return { build: dir, precompiled: true, vars: { EVERTURN_TOKEN: TOKEN, EVERTURN } };
  },
  connect: (worker, id) =>
    chat(
      `${worker.url}/v1/conversations/${id}/events`,
      (content) => JSON.stringify({ type: "submit", content, request_id: crypto.randomUUID() }),
      (event, turn) => {
        if (event.type === "delta") turn?.shown((turn.text += event.text).length);
        if (event.type === "settled") turn?.finish(event.submission.text?.length);
        return event.type === "snapshot";
      },
    ),
  touch: (worker, id) => worker.fetch(`/v1/conversations/${id}`, { method: "PUT", headers }),
  async fork(worker, id) {
    const fork = crypto.randomUUID();
    await worker.fetch(`/v1/conversations/${id}/fork`, {
      method: "POST",
      headers,
      body: JSON.stringify({ id: fork }),
    });
    return [id, fork];
  },
};

export const pi: System = {
  name: "Pi Durable",
  prepare: (modelUrl) => bundle("pi", modelUrl),
  async connect(worker, id) {
    const { apply } = await import(`${PEERS}/pi-client.ts`);
    const length = (message: any): number =>
      message?.content.map((part: any) => part.text ?? "").join("").length ?? 0;
    let view: any;
    let lastBefore: unknown;
    const ask = (text: string) => ((lastBefore = view.entries.at(-1)?.id), text);
    return chat(`${worker.url}/${id}`, ask, (operations, turn) => {
      view = apply(view, operations);
      const [live, last] = [view.docs["pi.live"], view.entries.at(-1)];
      const answer = last?.id !== lastBefore && last?.kind === "pi.assistant" ? length(last.model[0]) : 0;
      turn?.shown(answer || length(live?.generation?.message));
      if (answer && !live?.run) turn?.finish(answer);
      return true;
    });
  },
  touch: (worker, id) => worker.fetch(`/${id}`),
  fork: (worker, id) => worker.fetch(`/${id}`, { method: "POST" }).then(() => [id]),
};

export const cloudflare: System = {
  name: "Cloudflare's agent",
  prepare: (modelUrl) => bundle("cloudflare", modelUrl),
  /** As `useAgentChat` does, it uploads its copy of the transcript with each question. */
  async connect(worker, id) {
    const messages = (await (await cloudflare.touch(worker, id)).json()) as any[];
    let request: string;
    const ask = (text: string) => {
      request = crypto.randomUUID();
      messages.push({ id: `u-${request}`, role: "user", parts: [{ type: "text", text }] });
      const init = { method: "POST", body: JSON.stringify({ messages, trigger: "submit-message" }) };
      return JSON.stringify({ type: "cf_agent_use_chat_request", id: request, init });
    };
    return chat(`${worker.url}/agents/chat/${id}`, ask, (frame, turn) => {
      if (frame.type === "cf_agent_use_chat_response" && frame.id === request && turn) {
        const chunk = frame.body ? JSON.parse(frame.body) : {};
        if (chunk.type === "start") messages.push({ id: chunk.messageId, role: "assistant", parts: [] });
        addPart(messages.at(-1).parts, chunk);
        if (chunk.type === "text-delta") turn.shown((turn.text += chunk.delta).length);
        if (frame.done) turn.finish(turn.text.length);
      }
      return frame.type === "cf_agent_identity";
    });
  },
  touch: (worker, id) => worker.fetch(`/agents/chat/${id}/get-messages`),
};

function addPart(parts: any[], { type, toolCallId, toolName, input, output, delta }: any): void {
  if (type === "start-step") parts.push({ type: "step-start" });
  if (type === "text-start") parts.push({ type: "text", text: "", state: "done" });
  if (type === "text-delta") parts.at(-1).text += delta;
  if (type === "tool-input-available")
    parts.push({ type: `tool-${toolName}`, toolCallId, state: "output-available", input });
  if (type === "tool-output-available") parts.find((part) => part.toolCallId === toolCallId).output = output;
}

export const emptyObject = (): Options => bundle("empty", "");
