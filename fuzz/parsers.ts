// npm run fuzz -- [--seconds=60] [PARSER...]   needs cargo-fuzz. The parsers are the directories in fuzz/seeds.

import { spawnSync } from "node:child_process";
import { copyFileSync, globSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { run } from "../scripts/lib/run.ts";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { seconds: { type: "string", default: "60" } },
});
const DICTIONARY = "fuzz/target/words.dict";

// The versions that ship are the ones to fuzz.
copyFileSync("Cargo.lock", "fuzz/Cargo.lock");
run("cargo", ["fuzz", "build", "--sanitizer=none", "--codegen-units=16", "--target-dir=fuzz/target"]);
const [program] = globSync("fuzz/target/*/release/parsers");

// Without a sanitizer the fuzzer cannot see strings being compared, so it is given the words in the sources.
const sources = globSync("{providers,mcp,channels,extensions,codemode,.}/src/**/*.rs");
const literals = sources.flatMap((file) => readFileSync(file, "utf8").match(/"[\w$./#-]{2,48}"/g) ?? []);
const words = new Set(literals.flatMap((literal) => [literal, `"\\${literal.slice(0, -1)}\\""`]));
writeFileSync(DICTIONARY, [...words].join("\n"));

for (const parser of positionals.length > 0 ? positionals : readdirSync("fuzz/seeds")) {
  const corpus = `fuzz/corpus/${parser}`;
  for (const directory of [corpus, "fuzz/artifacts"]) mkdirSync(directory, { recursive: true });
  const options = [`-max_total_time=${values.seconds}`, "-timeout=20", `-dict=${DICTIONARY}`];
  const { status, stderr } = spawnSync(
    program,
    [...options, `-artifact_prefix=fuzz/artifacts/${parser}-`, corpus, `fuzz/seeds/${parser}`],
    { env: { ...process.env, PARSER: parser }, encoding: "utf8", maxBuffer: Infinity },
  );
  if (status === 0) console.log(`${parser}: ${stderr.match(/Done (\d+) runs/)?.[1]} executions`);
  else console.error(`${parser} failed:\n${stderr.replaceAll(/^#\d+.*\n/gm, "")}`);
  if (status !== 0) process.exitCode = 1;
}
