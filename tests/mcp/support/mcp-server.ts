// An MCP server for one test, built on the official SDK, which records every request.

import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import type { TestContext } from "node:test";
import {
  createMcpHandler,
  Server,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import { type AppOptions, Feed, startApp } from "../../support/index.ts";
import { listen } from "./programs.ts";

export interface Received {
  /** The HTTP method. */
  verb: string;
  method: string | undefined;
  params: any;
  id: unknown;
  headers: Record<string, any>;
}

export interface McpServer {
  url: string;
  tools: any[];
  requests: Feed<Received>;
  calls(): Received[];
  /** By default a call's result is "NAME ok". */
  call: (name: string, args: any) => any;
  /** Answers in the server's place, unless it gives nothing. */
  intercept?: (request: Received) => Response | undefined | Promise<Response | undefined>;
  forgetSessions(): void;
}

export const tool = (name: string, more = {}) => ({ name, inputSchema: { type: "object" }, ...more });
export const said = (text: string) => ({ content: [{ type: "text", text }] });

const PAGE = 100;

/** A server of 2026 refuses older clients, and one of 2025 has sessions. */
export async function startMcp(t: TestContext, era: 2025 | 2026, tools: any[]): Promise<McpServer> {
  const sessions = new Map<string, WebStandardStreamableHTTPServerTransport>();
  const mcp: McpServer = {
    url: "",
    tools,
    requests: new Feed(),
    calls: () => mcp.requests.all.filter(({ method }) => method === "tools/call"),
    call: (name) => said(`${name} ok`),
    forgetSessions: () => sessions.clear(),
  };
  const build = () => {
    const server = new Server({ name: "test", version: "1" }, { capabilities: { tools: {} } });
    server.setRequestHandler("tools/list", ({ params }) => {
      const end = Number(params?.cursor ?? 0) + PAGE;
      return {
        tools: mcp.tools.slice(end - PAGE, end),
        ...(end < mcp.tools.length && { nextCursor: `${end}` }),
      };
    });
    server.setRequestHandler("tools/call", ({ params }) => mcp.call(params.name, params.arguments));
    return server;
  };
  const stateless = createMcpHandler(build, { legacy: "reject" });
  const serve = async (request: Request): Promise<Response> => {
    if (era === 2026) return stateless.fetch(request);
    const id = request.headers.get("mcp-session-id");
    if (id) return sessions.get(id)?.handleRequest(request) ?? new Response(null, { status: 404 });
    const transport = new WebStandardStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      onsessioninitialized: (id) => void sessions.set(id, transport),
    });
    await build().connect(transport);
    return transport.handleRequest(request);
  };
  const origin = await listen(t, async (incoming, outgoing) => {
    try {
      const [body, headers] = [await text(incoming), incoming.headers as Record<string, string>];
      const received = { ...(body && JSON.parse(body)), verb: incoming.method, headers };
      mcp.requests.push(received);
      const request = new Request(mcp.url, { method: incoming.method, headers, body: body || undefined });
      const response = (await mcp.intercept?.(received)) ?? (await serve(request));
      outgoing.writeHead(response.status, Object.fromEntries(response.headers)).flushHeaders();
      await pipeline(Readable.from(response.body ?? []), outgoing);
    } catch {
      outgoing.destroy();
    }
  });
  return Object.assign(mcp, { url: `${origin}/mcp` });
}

/** The app with these servers. A first chat waits for their catalogues however busy the machine is. */
export async function startWith(t: TestContext, servers: Record<string, object>, options: AppOptions = {}) {
  const mcp = Object.entries(servers).map(([name, server]) => [name, { startup_seconds: 60, ...server }]);
  const app = await startApp(t, { ...options, config: { ...options.config, mcp: Object.fromEntries(mcp) } });
  return {
    ...app,
    status: async (name: string) =>
      (await app.api.request("GET", "/v1/mcp")).body.servers.find((server: any) => server.name === name),
    /** The MCP tools in the model's latest request. */
    offered: () =>
      app.model.requests
        .at(-1)!
        .tools.map(({ name }) => name)
        .filter((name) => name.includes("__")),
  };
}
