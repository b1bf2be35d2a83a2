// A bare workerd that a test can kill and restart.
//
//   await using worker = await Workerd.start({ vars: { EVERTURN_TOKEN: TOKEN } });
//   await worker.fetch("/v1/conversations/a");
//   await worker.restart();

import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { builtWorker } from "../../scripts/lib/rust.ts";
import type { Action } from "./control.ts";
import type { Reading } from "./meter.ts";
import { flagsOf, type WorkerConfig, writeConfig } from "./workerd-config.ts";

export { builtWorker };

const workerd: { default: string; compatibilityDate: string } = createRequire(import.meta.url)("workerd");

export interface Options extends Partial<WorkerConfig> {
  /** Starts workerd again whenever it exits by itself, as it does after a panic. */
  autoRestart?: boolean;
  /** Has another process parse the configuration, which embeds the Worker and would distort a start's CPU time. */
  precompiled?: boolean;
  /** The limit on the isolate's memory. workerd has none by default. */
  memoryMb?: number;
}

const live = new Set<Workerd>();
process.on("exit", () => live.forEach((instance) => instance.abandon()));
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(1));

export class Workerd {
  /** Everything workerd has printed, across restarts. `WORKERD_LOGS=1` shows it as it comes. */
  logs = "";
  /** How often workerd has exited by itself. */
  crashes = 0;
  port = 0;

  readonly #root = mkdtempSync(path.join(tmpdir(), "everturn-"));
  /** Holds a directory of SQLite files for each class. */
  readonly dataDir = path.join(this.#root, "data");
  #options: WorkerConfig & Options;
  #child?: ChildProcess;
  #launched: Promise<void> = Promise.resolve();

  private constructor(options: Options) {
    this.#options = {
      build: builtWorker("everturn-app"),
      vars: {},
      objects: { CONVERSATIONS: "Conversation", SHARED: "Shared" },
      metered: false,
      compatibilityDate: workerd.compatibilityDate,
      compatibilityFlags: [],
      ...options,
    };
    live.add(this);
  }

  /** Serves the app, or another build, on a free loopback port. It can reach loopback only. */
  static async start(options: Options = {}): Promise<Workerd> {
    const instance = new Workerd(options);
    await instance.restart();
    return instance;
  }

  get url(): string {
    return `http://127.0.0.1:${this.port}`;
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  /** Waits out an automatic restart that has begun. Each request has a connection of its own. */
  async fetch(pathAndQuery: string, init: RequestInit = {}): Promise<Response> {
    await this.#launched;
    const headers = new Headers(init.headers);
    headers.set("connection", "close");
    return fetch(this.url + pathAndQuery, { ...init, headers });
  }

  /** Reads and resets the counts of one object, by default of the first binding. Needs `metered`. */
  async meter(name: string, binding = Object.keys(this.#options.objects)[0]): Promise<Reading> {
    if (!this.#options.metered) throw new Error("start workerd with `metered: true`");
    const response = await this.fetch(`/__meter?${new URLSearchParams({ binding, name })}`);
    return (await response.json()) as Reading;
  }

  /** Does something to one conversation's object that only the platform can. Needs `controlled`. */
  async control(name: string, action: Action): Promise<any> {
    const response = await this.fetch(`/__control?${new URLSearchParams({ name, action })}`);
    if (!response.ok) throw new Error(`${action} ${name}: HTTP ${response.status}`);
    return response.json();
  }

  /** The CPU time of the current process in milliseconds, in steps of 10. Linux only. */
  cpuMs(): number {
    const fields = readFileSync(`/proc/${this.pid}/stat`, "utf8").split(") ")[1].split(" ");
    return (Number(fields[11]) + Number(fields[12])) * 10;
  }

  /** Sends SIGKILL and waits for the process to end. It stays down until `restart()`. */
  async kill(): Promise<void> {
    await this.#launched.catch(() => {});
    const child = this.#child;
    this.#child = undefined;
    if (child?.kill("SIGKILL")) await once(child, "close");
  }

  /** Kills workerd and starts it on the same port and data. Each option given replaces the old one whole. */
  async restart(changes: Options = {}): Promise<void> {
    await this.kill();
    this.#options = { ...this.#options, ...changes };
    await (this.#launched = this.#launch());
  }

  /** Kills workerd and removes its data. */
  async stop(): Promise<void> {
    await this.kill();
    this.abandon();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.stop();
  }

  /** `stop()` for when there is no time to wait. */
  abandon(): void {
    this.#child?.kill("SIGKILL");
    this.#child = undefined;
    live.delete(this);
    rmSync(this.#root, { recursive: true, force: true, maxRetries: 3 });
  }

  async #launch(): Promise<void> {
    const config = writeConfig(path.join(this.#root, "worker"), this.dataDir, this.port, this.#options);
    const experimental = flagsOf(this.#options).includes("experimental") ? ["--experimental"] : [];
    const source = this.#options.precompiled ? ["--binary", precompile(config)] : [config];
    const child = spawn(
      workerd.default,
      ["serve", ...source, "--control-fd=3", "--verbose", ...experimental],
      {
        stdio: ["ignore", "pipe", "pipe", "pipe"],
        env: this.#options.memoryMb ? { WORKERD_ISOLATE_MEMORY_MB: String(this.#options.memoryMb) } : {},
      },
    );
    this.#child = child;
    for (const stream of [child.stdout!, child.stderr!]) {
      stream.setEncoding("utf8").on("data", (text: string) => {
        this.logs += text;
        if (process.env.WORKERD_LOGS) process.stderr.write(text);
      });
    }

    const listening = once(createInterface(child.stdio[3] as Readable), "line");
    const line = await Promise.race([
      listening.then(([text]) => text),
      once(child, "close").then(() => null),
    ]);
    if (!line) throw new Error(`workerd did not start:\n${this.logs}`);
    this.port = JSON.parse(line).port;

    child.once("exit", () => {
      if (this.#child !== child) return;
      this.#child = undefined;
      this.crashes++;
      if (this.#options.autoRestart) this.#launched = this.#launch();
    });
  }
}

function precompile(config: string): string {
  const binary = execFileSync(workerd.default, ["compile", "--config-only", config], { maxBuffer: Infinity });
  writeFileSync(`${config}.bin`, binary);
  return `${config}.bin`;
}
