// npm run chaos -- [--seed N] [--conversations N] [--blows N]

import { mkdirSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { check, RULES } from "../tests/chaos/check.ts";
import { figures } from "../tests/chaos/figures.ts";
import { BUILDS, runChaos } from "../tests/chaos/run.ts";
import { fail } from "./lib/run.ts";
import { build, builtWorker } from "./lib/rust.ts";

const option = (value: number) => ({ type: "string", default: String(value) }) as const;
const { values } = parseArgs({
  options: { seed: option(1), conversations: option(100), blows: option(200) },
});
const [seed, conversations, blows] = (["seed", "conversations", "blows"] as const).map((name) =>
  /^[1-9]\d*$/.test(values[name]) ? Number(values[name]) : fail(`--${name} takes a whole number above 0`),
);

for (const name of BUILDS) build(["--dev", "--package", name, "--out-dir", builtWorker(name)]);
const outcome = await runChaos({ seed, conversations, blows, log: console.log });
console.table(figures(outcome));

const broken: Record<string, string[] | undefined> = check(outcome.seen);
for (const rule of Object.keys(RULES)) {
  console.log([`${broken[rule] ? "BROKEN" : "kept"}: ${rule}`, ...(broken[rule] ?? [])].join("\n  "));
}
if (Object.keys(broken).length > 0) {
  const file = `target/chaos/seed-${seed}.json`;
  mkdirSync("target/chaos", { recursive: true });
  writeFileSync(file, JSON.stringify(outcome));
  fail(`All that was seen, and workerd's log, are in ${file}.`);
}
