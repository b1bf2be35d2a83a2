// Writes the configuration that `workerd serve` reads.

import { cpSync, globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { stripTypeScriptTypes } from "node:module";
import path from "node:path";

export interface WorkerConfig {
  /** A directory written by `everturn build`. */
  build: string;
  /** Strings become text variables and anything else JSON. `undefined` leaves the variable out. */
  vars: Record<string, unknown>;
  /** Durable Object classes, by the name of their binding. */
  objects: Record<string, string>;
  /** Wraps the classes so that `meter()` works. Not for timing. */
  metered: boolean;
  /** Adds the runtime's own `AI` binding, which then calls this loopback port instead of Cloudflare. */
  aiPort?: number;
  compatibilityDate: string;
  compatibilityFlags: string[];
}

// A JSON string is a Cap'n Proto string, but for \u escapes. Values go in files for that reason.
const quote = JSON.stringify;

/** Copies the Worker into `dir` and returns the path of a configuration that serves it. */
export function writeConfig(dir: string, data: string, port: number, worker: WorkerConfig): string {
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(data, { recursive: true });
  cpSync(worker.build, dir, { recursive: true });
  const classes = [...new Set(Object.values(worker.objects))];
  const entry = worker.metered ? writeMeteredEntry(dir, classes) : "worker.js";

  const files = globSync("**/*.{js,wasm}", { cwd: dir }).map((file) => file.replaceAll(path.sep, "/"));
  const modules = [...new Set([entry, ...files])].map(
    (file) =>
      `(name = ${quote(file)}, ${file.endsWith(".wasm") ? "wasm" : "esModule"} = embed ${quote(file)})`,
  );
  const vars = Object.entries(worker.vars)
    .filter(([, value]) => value !== undefined)
    .map(([name, value], index) => {
      const [kind, text] = typeof value === "string" ? ["text", value] : ["json", JSON.stringify(value)];
      writeFileSync(path.join(dir, `${index}.var`), text);
      return `(name = ${quote(name)}, ${kind} = embed "${index}.var")`;
    });
  const bindings = Object.entries(worker.objects).map(
    ([name, className]) => `(name = ${quote(name)}, durableObjectNamespace = ${quote(className)})`,
  );
  const namespaces = classes.map(
    (name) => `(className = ${quote(name)}, uniqueKey = ${quote(name)}, enableSql = true)`,
  );
  let aiService = "";
  if (worker.aiPort) {
    const fetcher = `(name = "fetcher", service = "ai")`;
    bindings.push(
      `(name = "AI", wrapped = (moduleName = "cloudflare-internal:ai-api", innerBindings = [${fetcher}]))`,
    );
    aiService = `(name = "ai", external = (address = "127.0.0.1:${worker.aiPort}", http = ())),`;
  }

  const file = path.join(dir, "config.capnp");
  writeFileSync(
    file,
    `using Workerd = import "/workerd/workerd.capnp";
const config :Workerd.Config = (
  services = [
    (name = "main", worker = (
      compatibilityDate = ${quote(worker.compatibilityDate)},
      compatibilityFlags = ${quote(worker.compatibilityFlags)},
      modules = [${modules}],
      bindings = [${[...vars, ...bindings]}],
      durableObjectNamespaces = [${namespaces}],
      durableObjectStorage = (localDisk = "data"),
    )),
    (name = "internet", network = (allow = ["127.0.0.0/8", "::1/128"])),
    (name = "data", disk = (path = ${quote(data)}, writable = true)),
    ${aiService}
  ],
  sockets = [(name = "http", address = "127.0.0.1:${port}", http = (), service = "main")],
);
`,
  );
  return file;
}

function writeMeteredEntry(dir: string, classes: string[]): string {
  const meter = readFileSync(path.join(import.meta.dirname, "meter.ts"), "utf8");
  writeFileSync(path.join(dir, "meter.js"), stripTypeScriptTypes(meter));
  const lines = [
    `import * as worker from "./worker.js";`,
    `import { meteredClass, meteredHandlers } from "./meter.js";`,
    `export default meteredHandlers(worker.default);`,
    ...classes.map((name) => `export const ${name} = meteredClass(worker.${name});`),
  ];
  writeFileSync(path.join(dir, "metered.js"), lines.join("\n"));
  return "metered.js";
}
