// npm test                                every test
// npm test -- [options of node] FILE...   only these end-to-end tests

import { findChromium, NO_CHROMIUM } from "./lib/chromium.ts";
import { buildPage } from "./lib/page.ts";
import { run } from "./lib/run.ts";
import { build, builtWorker, DEBUG_COMMAND, ensureRust, workerPackages } from "./lib/rust.ts";

const args = process.argv.slice(2);
const everything = args.every((arg) => arg.startsWith("-"));

ensureRust();
if (everything) {
  buildPage();
  // Built with the tests, the command shares their dependencies. Built alone, it would compile most of them again.
  run("cargo", ["build", "--workspace", "--bins", "--tests"]);
  run("cargo", ["test", "--workspace", "--no-fail-fast"]);
  process.env.EVERTURN_COMMAND = DEBUG_COMMAND;
}
for (const name of workerPackages()) build(["--dev", "--package", name, "--out-dir", builtWorker(name)]);
run(process.execPath, [
  "--test",
  "--test-timeout=300000",
  // Most tests spend their time waiting.
  "--test-concurrency=3",
  "--disable-warning=ExperimentalWarning",
  ...args,
  ...(everything ? ["tests/**/*.test.ts"] : []),
]);
if (everything && !findChromium())
  console.warn(`\nThe web chat's browser tests were skipped: ${NO_CHROMIUM}.`);
