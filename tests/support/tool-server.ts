// A loopback server for HTTP tools, which records every call.

import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { Feed } from "./waiting.ts";

export interface ToolCall {
  name: string;
  args: any;
  headers: IncomingHttpHeaders;
  /** Epoch milliseconds. */
  at: number;
  /** Resolves only if the caller hangs up before the answer. */
  disconnected: Promise<void>;
}

export type ToolHandler = (call: ToolCall) => string | Response | Promise<string | Response>;

export class ToolServer {
  readonly calls = new Feed<ToolCall>();
  readonly #handlers = new Map<string, ToolHandler>();
  readonly #server = createServer((request, response) => {
    this.#serve(request, response).catch(() => response.destroy());
  });

  static async start(): Promise<ToolServer> {
    const tools = new ToolServer();
    tools.#server.keepAliveTimeout = 0;
    await once(tools.#server.listen(0, "127.0.0.1"), "listening");
    return tools;
  }

  url(name: string): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}/${name}`;
  }

  /** A tool with no handler answers "NAME ok". A handler that throws breaks the connection. */
  on(name: string, handler: ToolHandler): void {
    this.#handlers.set(name, handler);
  }

  callsTo(name: string): ToolCall[] {
    return this.calls.all.filter((call) => call.name === name);
  }

  close(): void {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  async #serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const disconnected = new Promise<void>((resolve) => {
      response.on("close", () => response.writableEnded || resolve());
    });
    const name = request.url!.slice(1).split("?")[0];
    const call = {
      name,
      args: await json(request).catch(() => null),
      headers: request.headers,
      at: Date.now(),
      disconnected,
    };
    this.calls.push(call);
    const answer = (await this.#handlers.get(name)?.(call)) ?? `${name} ok`;
    if (typeof answer === "string") return void response.end(answer);
    const body = await answer.bytes();
    response.writeHead(answer.status, Object.fromEntries(answer.headers)).end(body);
  }
}
