// Runs the official programs, and loopback servers beside them.

import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import path from "node:path";
import { text } from "node:stream/consumers";
import type { TestContext } from "node:test";
import { pathToFileURL } from "node:url";
import { atEnd } from "../../support/index.ts";

const PACKAGES = path.join(import.meta.dirname, "../../../node_modules/@modelcontextprotocol");
const LOOPBACK = pathToFileURL(path.join(import.meta.dirname, "loopback.ts")).href;

function launch(t: TestContext, name: string, args: string[], env = {}, ipc = false): ChildProcess {
  const child = spawn(
    process.execPath,
    ["--import", LOOPBACK, path.join(PACKAGES, name, "dist/index.js"), ...args],
    {
      env: { PATH: process.env.PATH, NO_COLOR: "1", ...env },
      stdio: ipc ? ["ignore", "ignore", "ignore", "ipc"] : ["ignore", "pipe", "pipe"],
    },
  );
  atEnd(t, () => void child.kill("SIGKILL"));
  return child;
}

export async function conformance(
  t: TestContext,
  ...args: string[]
): Promise<{ code: number; output: string }> {
  const child = launch(t, "conformance", args);
  const [[code], ...output] = await Promise.all([
    once(child, "close"),
    text(child.stdout!),
    text(child.stderr!),
  ]);
  return { code, output: output.join("") };
}

/** Starts the reference server, and returns its URL. */
export async function startEverything(t: TestContext, transport: "streamableHttp" | "sse"): Promise<string> {
  const [port] = await once(launch(t, "server-everything", [transport], { PORT: "0" }, true), "message");
  return `http://127.0.0.1:${port}/${transport === "sse" ? "sse" : "mcp"}`;
}

/** Serves until the end of the test, and returns the origin. */
export async function listen(t: TestContext, listener: RequestListener): Promise<string> {
  const server = createServer(listener);
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(t, () => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
