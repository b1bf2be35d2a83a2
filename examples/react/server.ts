// The app's own backend. It serves the page and mints tokens, and is all that knows the owner's token.

import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import path from "node:path";
import { buildSync } from "esbuild";

export interface Options {
  everturnUrl: string;
  ownerToken: string;
  port: number;
  tokenSeconds?: number;
}

/** Stands in for your sign-in: each browser is a user of its own. */
function userOf(request: IncomingMessage, response: ServerResponse): string {
  const user = /\bvisitor=([0-9a-f-]{36})\b/.exec(request.headers.cookie ?? "")?.[1] ?? randomUUID();
  response.setHeader("set-cookie", `visitor=${user}; HttpOnly; SameSite=Strict; Path=/`);
  return user;
}

export async function serve({ everturnUrl, ownerToken, port, tokenSeconds = 900 }: Options): Promise<Server> {
  const html = readFileSync(path.join(import.meta.dirname, "index.html"));
  const [script] = buildSync({
    entryPoints: [path.join(import.meta.dirname, "src/main.tsx")],
    define: { EVERTURN_URL: JSON.stringify(everturnUrl) },
    bundle: true,
    minify: true,
    format: "esm",
    write: false,
  }).outputFiles;

  async function mint(user: string) {
    const answer = await fetch(`${everturnUrl}/v1/tokens`, {
      method: "POST",
      headers: { authorization: `Bearer ${ownerToken}` },
      body: JSON.stringify({ user, rights: ["write", "approve"], ttl_seconds: tokenSeconds }),
    });
    if (!answer.ok) throw new Error(await answer.text());
    // A lifetime and not a time, because the browser's clock may be wrong.
    return { token: ((await answer.json()) as { token: string }).token, seconds: tokenSeconds };
  }

  const server = createServer((request, response) => {
    const send = (status: number, type: string, body: string | Uint8Array) =>
      response.writeHead(status, { "content-type": `${type}; charset=utf-8` }).end(body);
    switch (`${request.method} ${request.url}`) {
      case "GET /":
        return send(200, "text/html", html);
      case "GET /main.js":
        return send(200, "text/javascript", script.contents);
      case "POST /token":
        return mint(userOf(request, response)).then(
          (minted) => send(200, "application/json", JSON.stringify(minted)),
          (error) => send(502, "text/plain", `Everturn gave no token: ${error.message}`),
        );
      default:
        return send(404, "text/plain", "Not found");
    }
  });
  await once(server.listen(port, "127.0.0.1"), "listening");
  return server;
}

if (import.meta.main) {
  const { EVERTURN_URL = "http://127.0.0.1:8787", EVERTURN_TOKEN, PORT = "5173" } = process.env;
  if (!EVERTURN_TOKEN) throw new Error("set EVERTURN_TOKEN to the owner's token");
  await serve({ everturnUrl: EVERTURN_URL, ownerToken: EVERTURN_TOKEN, port: Number(PORT) });
  console.log(`Open http://127.0.0.1:${PORT}`);
}
