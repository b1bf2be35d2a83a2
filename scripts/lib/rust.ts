import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import path from "node:path";
import { buildPage } from "./page.ts";
import { fail, output, run } from "./run.ts";

const TARGET = "wasm32-unknown-unknown";

/** Where cargo puts the `everturn` command. */
export const DEBUG_COMMAND = path.resolve(
  process.env.CARGO_TARGET_DIR ?? path.join(import.meta.dirname, "../../target"),
  "debug/everturn",
);

/** Installs the wasm target if it is missing. */
export function ensureRust(): void {
  if (spawnSync("cargo", ["--help"]).error) fail("Everturn needs Rust. Install it from https://rustup.rs");
  if (!existsSync(output("rustc", ["--print", "target-libdir", "--target", TARGET]))) {
    run("rustup", ["target", "add", TARGET]);
  }
}

/** Runs `everturn build` from this workspace, or from `EVERTURN_COMMAND`, after bundling the page that the app embeds. */
export function build(args: string[] = []): void {
  ensureRust();
  buildPage();
  if (process.env.EVERTURN_COMMAND) run(process.env.EVERTURN_COMMAND, ["build", ...args]);
  else run("cargo", ["run", "--package", "everturn-cli", "--", "build", ...args]);
}

type Package = { name: string; publish: string[] | null; targets: { crate_types: string[] }[] };

function packagesWhere(matches: (it: Package) => boolean): string[] {
  const { packages } = JSON.parse(output("cargo", ["metadata", "--no-deps", "--format-version=1"]));
  return (packages as Package[]).filter(matches).map(({ name }) => name);
}

/** The packages of this workspace that are Workers. */
export const workerPackages = () =>
  packagesWhere(({ targets }) => targets.some((target) => target.crate_types.includes("cdylib")));

/** Those that are meant for a registry. */
export const publishedPackages = () => packagesWhere(({ publish }) => publish === null);

/** Where `npm test` builds a Worker package, or where a benchmark builds it for release. */
export function builtWorker(name: string, profile: "dev" | "release" = "dev"): string {
  return path.join(import.meta.dirname, "../../target/workers", profile, name);
}
