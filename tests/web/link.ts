// A TCP relay in front of workerd, which stands for a bad network.

import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import type { TestContext } from "node:test";
import { type App, atEnd } from "../support/index.ts";

export async function startLink(t: TestContext, { worker }: App) {
  const pairs = new Set<{ near: Socket; far: Socket }>();
  const link = {
    url: "",
    /** While false, new connections are dropped. */
    isUp: true,
    /** Breaks every connection. */
    cut: () => pairs.forEach(({ near }) => near.destroy()),
    /** On the connections that are open now, what the server sends is lost and nobody is told. */
    deafen: () => pairs.forEach(({ near, far }) => far.unpipe(near).resume()),
  };
  const server = createServer((near) => {
    if (!link.isUp) return void near.destroy();
    const pair = { near, far: connect(worker.port, "127.0.0.1") };
    pairs.add(pair);
    near.pipe(pair.far).pipe(near);
    for (const socket of [near, pair.far]) {
      socket.on("error", () => {});
      socket.on("close", () => (pairs.delete(pair), near.destroy(), pair.far.destroy()));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  atEnd(t, () => (server.close(), link.cut()));
  link.url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return link;
}
