// Pi Durable in a SQLite Durable Object, with default settings and the alarm handling that its README asks for.

import { BACKGROUND_CONTEXT as background } from "@earendil-works/chord/context";
import { openAICompletionsApi } from "@earendil-works/pi-ai/api/openai-completions.lazy";
import { createModels, createProvider } from "@earendil-works/pi-ai/models";
import {
  createRegistry,
  defineExtension,
  defineTool,
  Harness,
  section,
  type Wake,
} from "@earendil-works/pi-durable";
import { openDurableObjectSqliteStorage } from "@earendil-works/pi-durable/storage/sqlite/cloudflare";
import { num, obj } from "@earendil-works/pi-schema";
import { DurableObject } from "cloudflare:workers";

interface Env {
  Chat: DurableObjectNamespace;
  MODEL_URL: string;
}

const HEARTBEAT_MS = 60_000;

const adders = [0, 1, 2].map((amount) =>
  defineTool({
    name: `tool${amount}`,
    description: `Adds ${amount} to x`,
    parameters: obj({ x: num() }),
    execute: async ({ x }) => ({ output: [{ type: "text", text: String(x + amount) }] }),
  }),
);
const preamble = section("preamble", () => "You are a helpful assistant.", { tag: false });
const app = defineExtension({ name: "app", sections: [preamble], tools: adders });

function modelsAt(baseUrl: string): ReturnType<typeof createModels> {
  const models = createModels();
  const cost = { input: 1, output: 1, cacheRead: 0, cacheWrite: 0 };
  const names = { id: "mock", name: "Mock", baseUrl };
  models.setProvider(
    createProvider({
      ...names,
      api: openAICompletionsApi(),
      auth: { apiKey: { name: "Mock", resolve: async () => ({ auth: { apiKey: "mock" } }) } },
      models: [
        {
          ...names,
          api: "openai-completions",
          provider: "mock",
          reasoning: false,
          input: ["text"],
          cost,
          contextWindow: 200_000,
          maxTokens: 8000,
        },
      ],
    }),
  );
  return models;
}

export class Chat extends DurableObject<Env> {
  #harness!: Awaited<ReturnType<typeof Harness.open>>;
  #root!: Awaited<ReturnType<Awaited<ReturnType<typeof Harness.open>>["root"]>>;
  readonly #opened: Promise<void>;
  readonly #watches = new Map<WebSocket, { stop(): unknown }>();

  constructor(state: DurableObjectState, env: Env) {
    super(state, env);
    this.#opened = state.blockConcurrencyWhile(() => this.#open());
  }

  async #open(): Promise<void> {
    const { storage } = this.ctx;
    const fallback = Date.now() + HEARTBEAT_MS;
    if (((await storage.getAlarm()) ?? Infinity) > fallback) await storage.setAlarm(fallback);
    const registry = createRegistry();
    registry.install(app);
    const options = {
      models: modelsAt(this.env.MODEL_URL),
      registry,
      onWake: (wake: Wake) => void this.#arm(wake),
    };
    this.#harness = await Harness.open(await openDurableObjectSqliteStorage(storage), options, background);
    this.#root = await this.#harness.root(background, {
      agent: { model: { provider: "mock", modelId: "mock" } },
    });
    await this.#arm(this.#harness.wake());
    this.#harness.resume();
    for (const socket of this.ctx.getWebSockets()) await this.#watch(socket);
  }

  #arm({ active, at }: Wake): Promise<void> {
    const next = Math.min(active ? Date.now() + HEARTBEAT_MS : Infinity, at ?? Infinity);
    return next === Infinity ? this.ctx.storage.deleteAlarm() : this.ctx.storage.setAlarm(next);
  }

  async #watch(socket: WebSocket): Promise<void> {
    const watch = await this.#root.watch(background);
    this.#watches.set(socket, watch);
    socket.send(JSON.stringify([["r", watch.value]]));
    watch.start(async (update) => {
      if (update.kind === "value") socket.send(JSON.stringify(update.ops));
    });
  }

  override async alarm(): Promise<void> {
    await this.#arm({ ...this.#harness.wake(), active: true });
    this.#harness.resume();
  }

  override async fetch(request: Request): Promise<Response> {
    // The row meter constructs this class inside its first request.
    await this.#opened;
    if (request.headers.has("upgrade")) {
      const { 0: client, 1: server } = new WebSocketPair();
      this.ctx.acceptWebSocket(server);
      await this.#watch(server);
      return new Response(null, { status: 101, webSocket: client });
    }
    const { items } = await this.#root.entries(
      {},
      request.method === "POST" ? 1 : 100,
      undefined,
      background,
    );
    if (request.method === "POST")
      await this.#root.fork(items[0].id, { ownership: { kind: "ownerless" } }, background);
    return Response.json(items);
  }

  override async webSocketMessage(_: WebSocket, content: string): Promise<void> {
    await this.#arm({ ...this.#harness.wake(), active: true });
    await this.#root.submit({ type: "input", content, requestId: crypto.randomUUID() }, background);
  }

  override async webSocketClose(socket: WebSocket): Promise<void> {
    await this.#watches.get(socket)?.stop();
    this.#watches.delete(socket);
  }
}

export default {
  fetch: (request, env) => env.Chat.getByName(new URL(request.url).pathname.slice(1)).fetch(request),
} satisfies ExportedHandler<Env>;
