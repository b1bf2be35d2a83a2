// A stdio MCP server on the official SDK, whose tools can misbehave.

import { appendFileSync } from "node:fs";
import { McpServer } from "@modelcontextprotocol/server";
import { StdioServerTransport } from "@modelcontextprotocol/server/stdio";

const server = new McpServer({ name: "local", version: "1" });
const says = (text: string) => ({ content: [{ type: "text" as const, text }] });

server.registerTool("about", { annotations: { readOnlyHint: true } }, () =>
  says(JSON.stringify([process.argv[2], process.env.GREETING, process.env.EVERTURN_TOKEN, process.cwd()])),
);
server.registerTool("crash", {}, () => {
  appendFileSync("crash.runs", `${process.pid}\n`);
  process.exit(7);
});
server.registerTool("hang", {}, ({ mcpReq: { signal } }) => {
  appendFileSync("hang.runs", `${process.pid}\n`);
  signal.addEventListener("abort", () => appendFileSync("cancelled", ""));
  return new Promise<never>(() => {});
});
server.registerTool("grow", {}, () => {
  server.registerTool("new.tool", {}, () => says("new"));
  return says("grown");
});

console.error(`started with ${process.env.SERVICE_KEY} \x1b[31m`);
await server.connect(new StdioServerTransport());
