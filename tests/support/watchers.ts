// Clients of a conversation's events, over a WebSocket and over server-sent events.

import assert from "node:assert/strict";
import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { createInterface } from "node:readline";
import { WebSocket } from "ws";
import { Feed } from "./waiting.ts";

export interface Event {
  type: string;
  [field: string]: any;
}

export abstract class Watcher extends Feed<Event> {
  abstract close(): void;

  nextOf(type: string): Promise<Event> {
    return this.next((event) => event.type === type);
  }

  /** The answer text that has streamed: the snapshot's, then every delta's. */
  get text(): string {
    const streamed = this.all.filter(({ type }) => type === "snapshot" || type === "delta");
    return streamed.map(({ text }) => text).join("");
  }

  /** The snapshot's entries, then those announced. */
  get entries(): any[] {
    return this.all.flatMap((event) => (event.type === "entry" ? [event.entry] : (event.entries ?? [])));
  }
}

export class SocketWatcher extends Watcher {
  readonly socket: WebSocket;

  private constructor(socket: WebSocket) {
    super();
    this.socket = socket;
    socket.on("message", (data) => this.push(JSON.parse(String(data))));
    socket.on("close", () => this.end()).on("error", () => {});
  }

  /** A refusal rejects with its status in the message. */
  static async open(url: string, headers: Record<string, string>, protocols: string[] = []) {
    const watcher = new SocketWatcher(new WebSocket(url, protocols, { headers }));
    await once(watcher.socket, "open");
    return watcher;
  }

  send(frame: object): void {
    this.socket.send(JSON.stringify(frame));
  }

  close(): void {
    this.socket.close();
  }
}

export class StreamWatcher extends Watcher {
  /** What an `EventSource` would send back as `Last-Event-ID`. */
  lastEventId: string | undefined;
  /** How many comments have come. */
  keepAlives = 0;
  readonly #response: IncomingMessage;

  private constructor(response: IncomingMessage) {
    super();
    this.#response = response.on("close", () => this.end());
    const lines = createInterface(response).on("error", () => {});
    lines.on("line", (line) => {
      if (line.startsWith(":")) this.keepAlives++;
      if (line.startsWith("id: ")) this.lastEventId = line.slice("id: ".length);
      if (line.startsWith("data: ")) this.push(JSON.parse(line.slice("data: ".length)));
    });
  }

  static async open(url: string, headers: Record<string, string>) {
    const request = get(url, { headers, agent: false }).on("error", () => {});
    const [response] = (await once(request, "response")) as [IncomingMessage];
    assert.deepEqual([response.statusCode, response.headers["content-type"]], [200, "text/event-stream"]);
    return new StreamWatcher(response.on("error", () => {}));
  }

  close(): void {
    this.#response.destroy();
  }
}
