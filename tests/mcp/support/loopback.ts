// Preloaded into the official programs, which listen on every interface. It keeps them on loopback, and
// tells the parent process the port.

import assert from "node:assert/strict";
import { Server as HttpServer } from "node:http";
import { type AddressInfo, Server } from "node:net";

const { listen } = Server.prototype;
// With a host `listen` normally waits for a lookup, but these programs read the port at once.
const bind: (address: string, port: number, family: number) => void = (Server.prototype as any)._listen2;

HttpServer.prototype.listen = function (this: HttpServer, port: unknown, ready: unknown, ...rest: unknown[]) {
  if (typeof ready === "string") return Reflect.apply(listen, this, [port, ready, ...rest]);
  if (typeof ready === "function") this.once("listening", ready as () => void);
  bind.call(this, "127.0.0.1", Number(port), 4);
  const bound = this.address() as AddressInfo;
  assert.equal(bound.address, "127.0.0.1");
  process.send?.(bound.port);
  return this;
} as HttpServer["listen"];
