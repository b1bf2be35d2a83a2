// The loopback server: routes, authenticates, validates, records, and plays the scripted reply.

import { EventEmitter, once } from "node:events";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { acceptAnthropic } from "./anthropic/validate.ts";
import { charge, noUsage, totalTokens } from "./billing.ts";
import { flavours, hosts } from "./chat/hosts.ts";
import { acceptChat } from "./chat/validate.ts";
import { type Accepted, EVENT_STREAM } from "./dialect.ts";
import {
  demand,
  errorBody,
  type Fault,
  faultFor,
  overflow,
  Refusal,
  type Vendor,
  vendorOf,
} from "./faults.ts";
import { checkImages } from "./images.ts";
import { Player } from "./play.ts";
import { type Responder, stopReason, text } from "./reply.ts";
import type { Api, Flavour, ModelRequest } from "./request.ts";
import { acceptResponses } from "./responses/validate.ts";

export interface ModelOptions {
  /** The only key accepted. By default any key will do. */
  apiKey?: string;
  /** In tokens of about four bytes. One million by default. */
  contextWindow?: number;
  /** The account is one that OpenAI gives no reasoning summaries. */
  unverified?: boolean;
  /** Claude stops with a refusal whenever this is anywhere in a request. */
  declines?: RegExp;
}

export interface Refused {
  path: string;
  status: number;
  reason: string;
  /** Whether its only fault was to exceed the context window. */
  overflow: boolean;
  rawBody: string;
}

interface Route {
  api: Api;
  flavour: Flavour;
}

const MAX_BODY_BYTES = 32 << 20;
const acceptors = { chat: acceptChat, responses: acceptResponses, anthropic: acceptAnthropic };

const routes = new Map<string, Route>([
  ["/anthropic/v1/messages", { api: "anthropic", flavour: "openai" }],
  ["/openai/v1/responses", { api: "responses", flavour: "openai" }],
  ...flavours.map((flavour): [string, Route] => [
    `/${flavour}/v1/chat/completions`,
    { api: "chat", flavour },
  ]),
]);

export function startModel(options: ModelOptions = {}): Promise<MockModel> {
  return new MockModel(options).listen();
}

export class MockModel {
  /** Accepted requests in order, including those the script answered with an error. */
  readonly requests: ModelRequest[] = [];
  /** Refused requests. A script that throws is listed here too. */
  readonly refused: Refused[] = [];
  contextWindow: number;

  readonly #apiKey: string | undefined;
  readonly #unverified: boolean;
  readonly #declines: RegExp | undefined;
  readonly #server = createServer((incoming, response) => void this.#serve(incoming, response));
  readonly #arrivals = new EventEmitter().setMaxListeners(0);
  readonly #handedOut = new Set<ModelRequest>();
  readonly #cache = new Set<string>();
  readonly #issued = new Map<string, string>();
  #responder: Responder = ({ lastUserText }) => lastUserText;

  constructor({ apiKey, contextWindow = 1_000_000, unverified = false, declines }: ModelOptions) {
    this.#unverified = unverified;
    this.#declines = declines;
    this.#apiKey = apiKey;
    this.contextWindow = contextWindow;
    // Closing an idle connection just as a client reuses it would look like a failed request.
    this.#server.keepAliveTimeout = 0;
  }

  async listen(): Promise<this> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return this;
  }

  /** As the vendor's own client takes it: with `/v1` for OpenAI's APIs, without for Anthropic's. */
  baseUrl(api: Api, flavour: Flavour = "openai"): string {
    const origin = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    return api === "anthropic" ? `${origin}/anthropic` : `${origin}/${flavour}/v1`;
  }

  /** Replaces the script. The first one echoes the last user text. */
  respond(responder: Responder): void {
    this.#responder = responder;
  }

  /** The oldest matching request that no earlier call returned, whether or not it has arrived yet. */
  async nextRequest(
    matches: (request: ModelRequest) => boolean = () => true,
    timeoutMs = 30_000,
  ): Promise<ModelRequest> {
    const signal = AbortSignal.timeout(timeoutMs);
    for (;;) {
      const request = this.requests.find(
        (candidate) => !this.#handedOut.has(candidate) && matches(candidate),
      );
      if (request) {
        this.#handedOut.add(request);
        return request;
      }
      await once(this.#arrivals, "request", { signal }).catch(() => {
        const reasons = JSON.stringify(this.refused.map(({ reason }) => reason));
        throw new Error(`No matching model request within ${timeoutMs} ms. Refused: ${reasons}`);
      });
    }
  }

  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.#server.close(resolve));
    this.#server.closeAllConnections();
    await closed;
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    const arrivedAt = Date.now();
    const path = incoming.url?.split("?")[0] ?? "";
    const route = incoming.method === "POST" ? routes.get(path) : undefined;
    const vendor = route ? vendorOf(route.api, route.flavour) : "openai";
    let player: Player | undefined;
    const disconnected = new Promise<void>((resolve) => {
      response.on("close", () => response.writableEnded || player?.dropped || resolve());
    });
    const bytes = await buffer(incoming).catch(() => undefined);
    if (!bytes) return;
    const rawBody = bytes.toString();
    const record = ({ status, message }: Fault, overflowed = false) =>
      this.refused.push({ path, status, reason: message, overflow: overflowed, rawBody });

    try {
      demand(route, `Unknown request URL: ${incoming.method} ${path}`, { status: 404 });
      const { api, flavour } = route;
      const { headers } = incoming;
      this.#authenticate(incoming, route);
      const body = readJson(incoming, bytes);
      const accepted = acceptors[api]({
        body,
        headers,
        flavour,
        issued: this.#issued,
        unverified: this.#unverified,
      });
      const { prompt, bill } = accepted;
      await checkImages(prompt.messages, accepted.imageLimits);

      const tokens = totalTokens(bill.pieces) + (hosts[flavour].reservesOutput ? (prompt.maxTokens ?? 0) : 0);
      if (tokens > this.contextWindow) {
        const { fault } = overflow(vendor, tokens, this.contextWindow);
        record(fault, true);
        return api === "responses" ? failInStream(response, accepted, fault) : fail(response, vendor, fault);
      }

      const sinceAnswer = prompt.messages.slice(
        prompt.messages.findLastIndex(({ role }) => role === "assistant") + 1,
      );
      const request: ModelRequest = {
        ...prompt,
        ...route,
        lastUserText:
          prompt.messages.flatMap(({ role, parts }) => (role === "user" ? parts : [])).at(-1) ?? "",
        results: sinceAnswer.flatMap(({ results }) => results),
        body,
        rawBody,
        headers,
        arrivedAt,
        disconnected,
        usage: charge(this.#cache, `${vendor} ${prompt.model}`, bill),
      };
      this.requests.push(request);
      this.#arrivals.emit("request");

      const declines = api === "anthropic" && this.#declines?.test(rawBody);
      const reply = declines ? [stopReason("refusal")] : await this.#responder(request);
      if (typeof reply === "string" || Array.isArray(reply)) {
        player = new Player(request, response, accepted.writer);
        return await player.play(typeof reply === "string" ? [text(reply)] : reply);
      }
      request.usage = noUsage();
      if ("failure" in reply) fail(response, vendor, faultFor(vendor, reply.failure), reply.headers);
      else response.writeHead(reply.status, reply.headers).end(reply.body);
    } catch (error) {
      const { fault } =
        error instanceof Refusal ? error : new Refusal(`The mock or its script threw ${error}`);
      record(fault);
      if (response.headersSent) response.destroy();
      else fail(response, vendor, fault);
    }
  }

  #authenticate({ headers }: IncomingMessage, { api, flavour }: Route): void {
    if (hosts[flavour].keyless) return;
    const bearer = /^Bearer (\S+)$/.exec(headers.authorization ?? "")?.[1];
    const key = api === "anthropic" ? (headers["x-api-key"] ?? bearer) : bearer;
    demand(key && key === (this.#apiKey ?? key), "Missing or incorrect API key.", {
      status: 401,
      code: api === "anthropic" ? undefined : "invalid_api_key",
    });
  }
}

function readJson({ headers }: IncomingMessage, bytes: Buffer): Record<string, unknown> {
  demand(
    headers["content-type"]?.startsWith("application/json"),
    "The content type must be application/json.",
  );
  demand(bytes.length <= MAX_BODY_BYTES, "Request exceeds the maximum size", { status: 413 });
  try {
    return JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes), (key, value) => {
      if (/\p{Surrogate}/u.test(typeof value === "string" ? `${key} ${value}` : key))
        throw new Error("lone surrogate in string");
      return value;
    });
  } catch (error) {
    throw new Refusal(`The request body is not valid JSON: ${error}`);
  }
}

function fail(
  response: ServerResponse,
  vendor: Vendor,
  fault: Fault,
  headers: Record<string, string> = {},
): void {
  response.writeHead(fault.status, { "content-type": "application/json", ...headers });
  response.end(JSON.stringify(errorBody(vendor, fault)));
}

/** Responses finds an overflow only after it has answered 200. */
function failInStream(response: ServerResponse, accepted: Accepted, fault: Fault): void {
  response.writeHead(200, { "content-type": EVENT_STREAM });
  const writer = accepted.writer((frame) => response.write(frame), noUsage());
  writer.start();
  writer.fail(fault);
  response.end();
}
