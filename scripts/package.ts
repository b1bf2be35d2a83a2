// npm run package -- [arguments of `cargo package`]: the crates, in target/package, with the web chat bundled.

import { buildPage } from "./lib/page.ts";
import { run } from "./lib/run.ts";
import { publishedPackages } from "./lib/rust.ts";

buildPage();
// Cargo takes the bundled page, which git ignores, for a change that has not been committed.
const packages = publishedPackages().map((name) => `--package=${name}`);
run("cargo", ["package", "--allow-dirty", ...packages, ...process.argv.slice(2)]);
