import type { ServerEvent } from "./wire.ts";

export interface Address {
  url: string;
  token: string;
}

/** One WebSocket, which closes itself when the other end falls silent. */
export class Socket {
  /** Resolves when it has closed, for whatever reason. */
  readonly closed: Promise<void>;
  readonly #socket: WebSocket;
  readonly #heartbeat: ReturnType<typeof setInterval>;
  #resolveClosed = () => {};
  #silentBeats = 0;
  #buffered = 0;

  constructor({ url, token }: Address, heartbeatMs: number, receive: (event: ServerEvent) => void) {
    // Browsers cannot set headers on a WebSocket, and a subprotocol keeps the token out of the URL.
    this.#socket = new WebSocket(url, ["everturn", `bearer.${base64Url(token)}`]);
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve));
    this.#heartbeat = setInterval(() => this.#beat(), heartbeatMs);
    this.#socket.onclose = this.#socket.onerror = () => this.close();
    this.#socket.onmessage = ({ data }) => {
      this.#silentBeats = 0;
      if (data === "pong") return;
      try {
        receive(JSON.parse(data));
      } catch (error) {
        // The state has missed an event, and the next socket's snapshot repairs it.
        console.error(error);
        this.close();
      }
    };
  }

  send(frame: string): void {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(frame);
  }

  /** Does not wait for the closing handshake, which a dead peer would never finish. */
  close(): void {
    clearInterval(this.#heartbeat);
    this.#socket.onmessage = this.#socket.onclose = this.#socket.onerror = null;
    this.#socket.close();
    this.#resolveClosed();
  }

  #beat(): void {
    // A ping waits behind a large upload, so an upload that moves counts as a sign of life.
    if (this.#socket.bufferedAmount < this.#buffered) this.#silentBeats = 0;
    this.#buffered = this.#socket.bufferedAmount;
    if (this.#silentBeats++ >= 2) this.close();
    else this.send("ping");
  }
}

function base64Url(text: string): string {
  const base64 = btoa(String.fromCharCode(...new TextEncoder().encode(text)));
  return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
}
