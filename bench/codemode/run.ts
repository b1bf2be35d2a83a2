// node bench/codemode/run.ts [BUILD]
//
// What the engine adds to a cold start that runs no script, and what a script costs. Linux only.

import { cpSync, mkdtempDisposableSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import {
  Client,
  builtWorker,
  startModel,
  TOKEN,
  toolCall,
  ToolServer,
  variables,
} from "../../tests/support/index.ts";
import { Workerd } from "../../tests/support/workerd.ts";
import { cpu } from "../readings.ts";

const ROUNDS = 21;
const build = process.argv[2] ?? builtWorker("everturn-app");

using bare = mkdtempDisposableSync(path.join(tmpdir(), "everturn-"));
cpSync(build, bare.path, { recursive: true });
const entry = path.join(bare.path, "worker.js");
writeFileSync(entry, readFileSync(entry, "utf8").split("globalThis.everturnEngine")[0]);
rmSync(path.join(bare.path, "engine.wasm"));

const [model, tools] = [await startModel(), await ToolServer.start()];
model.respond(({ results, lastUserText: code }) =>
  results.length > 0 || code === "Hello" ? "Done" : [toolCall("codemode", { code })],
);
const vars = variables({ model, tools }, { config: { extensions: ["codemode"] } });

const samples = new Map<string, number[]>();
const note = (name: string, ms: number) => samples.set(name, [...(samples.get(name) ?? []), ms]);

for (let round = 0; round < ROUNDS; round++) {
  for (const [name, dir] of Object.entries({ "no engine": bare.path, engine: build })) {
    await using worker = await Workerd.start({ build: dir, vars });
    note(`start, ${name}`, cpu(worker));
    const chat = new Client(worker, TOKEN).conversation();
    const time = async (label: string, message: string) => {
      const before = cpu(worker);
      await chat.answer(message);
      note(label, cpu(worker) - before);
    };
    await time(`first answer, ${name}`, "Hello");
    if (dir !== build) continue;
    await time("turn with the isolate's first script", "return 1");
    await time("turn with a later script", "return 1");
  }
}
for (const [name, all] of samples) {
  const sorted = all.toSorted((a, b) => a - b);
  const [low, median, high] = [1, 2, 3].map((n) => sorted[((ROUNDS - 1) * n) / 4].toFixed(1));
  console.log(`${name}: ${median} ms of CPU (quartiles ${low} to ${high})`);
}
tools.close();
await model.close();
