import { fork } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { devVars } from "./dev-vars.ts";
import { fail } from "./run.ts";
import { wranglerOptions } from "./wrangler-config.ts";
import { QUIET, WRANGLER } from "./wrangler.ts";

/** Runs `wrangler dev` until it is stopped, and says how to use the Worker once it answers. */
export function serve(args: string[]): void {
  const values = wranglerOptions(args);
  let vars;
  try {
    vars = devVars(values);
  } catch (error) {
    fail((error as Error).message);
  }

  const defaults = Object.entries({ ip: "127.0.0.1", port: process.env.PORT || "8787" })
    .filter(([name]) => !(name in values))
    .map(([name, value]) => `--${name}=${value}`);
  const wrangler = fork(WRANGLER, ["dev", ...defaults, ...args], {
    execArgv: ["--no-warnings", "--import", import.meta.resolve("./forward-vars.ts")],
    env: { ...process.env, ...QUIET, EVERTURN_FORWARD: vars.forward.join(" ") },
  });
  wrangler.on("message", (message: string) => {
    const { event, ip, port } = JSON.parse(message);
    const scheme = args.join(" ").match(/--local-protocol[ =](\w+)/)?.[1] ?? "http";
    if (event !== "DEV_SERVER_READY") return;
    saveAddress(vars.directory, `${scheme}://${ip}:${port}`);
    greet(`${scheme}://${ip}:${port}`, vars.token);
  });
  wrangler.on("exit", (code) => process.exit(code ?? 1));
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => wrangler.kill());
}

/** Where the `everturn` command looks for it. */
function saveAddress(directory: string, url: string): void {
  mkdirSync(path.join(directory, ".wrangler"), { recursive: true });
  writeFileSync(path.join(directory, ".wrangler/everturn-url"), url.replace("//0.0.0.0:", "//127.0.0.1:"));
}

function greet(url: string, token: string): void {
  console.log(`
Everturn is serving on ${url}
Token: ${token}

Open the chat:

  ${url}/#${new URLSearchParams({ token })}

Or use the API:

  curl '${url}/v1/conversations/hello/messages?wait=true' -H 'Authorization: Bearer ${token}' -H 'Content-Type: application/json' -d '{"content": "What time is it?"}'
`);
}
