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
  /** Wraps the classes so that `control()` works, and turns on the runtime's test APIs. */
  controlled?: boolean;
  /** Milliseconds by which the Worker's clock is behind. Needs `controlled`. */
  clockLag?: number;
  /** Adds the runtime's own `AI` binding, which then calls this loopback port instead of Cloudflare. */
  aiPort?: number;
  compatibilityDate: string;
  compatibilityFlags: string[];
}

// A JSON string is a Cap'n Proto string, but for \u escapes. Values go in files for that reason.
const quote = JSON.stringify;

export function flagsOf({ compatibilityFlags, controlled }: WorkerConfig): string[] {
  return [...compatibilityFlags, ...(controlled ? ["experimental", "unsafe_module"] : [])];
}

/** Copies the Worker into `dir` and returns the path of a configuration that serves it. */
export function writeConfig(dir: string, data: string, port: number, worker: WorkerConfig): string {
  rmSync(dir, { recursive: true, force: true });
  mkdirSync(data, { recursive: true });
  cpSync(worker.build, dir, { recursive: true });
  const classes = [...new Set(Object.values(worker.objects))];
  let entry = "worker.js";
  if (worker.metered) entry = wrap(dir, entry, "meter", classes);
  if (worker.controlled) entry = wrap(dir, entry, "control", classes);

  const files = globSync("**/*.{js,wasm}", { cwd: dir }).map((file) => file.replaceAll(path.sep, "/"));
  const modules = [...new Set([entry, ...files])].map(
    (file) =>
      `(name = ${quote(file)}, ${file.endsWith(".wasm") ? "wasm" : "esModule"} = embed ${quote(file)})`,
  );
  const vars = Object.entries({ ...worker.vars, CLOCK_LAG: worker.clockLag })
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
      compatibilityFlags = ${quote(flagsOf(worker))},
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

/** Writes an entry module that passes the exports of `entry` through a wrapper, and returns its name. */
function wrap(dir: string, entry: string, wrapper: "meter" | "control", classes: string[]): string {
  const source = readFileSync(path.join(import.meta.dirname, `${wrapper}.ts`), "utf8");
  writeFileSync(path.join(dir, `${wrapper}.js`), stripTypeScriptTypes(source));
  const lines = [
    `import * as worker from "./${entry}";`,
    `import { wrapClass, wrapHandlers } from "./${wrapper}.js";`,
    `export default wrapHandlers(worker.default);`,
    ...classes.map((name) => `export const ${name} = wrapClass(worker.${name});`),
  ];
  writeFileSync(path.join(dir, `${wrapper}-entry.js`), lines.join("\n"));
  return `${wrapper}-entry.js`;
}
