import { spawnSync } from "node:child_process";

/** Runs a command on this terminal. If it fails, so does the script. */
export function run(command: string, args: string[]): void {
  const { status, error } = spawnSync(command, args, { stdio: "inherit" });
  if (error) fail(`Cannot run ${command}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
}

/** What a command prints. */
export function output(command: string, args: string[]): string {
  const { status, error, stdout } = spawnSync(command, args, {
    stdio: ["ignore", "pipe", "inherit"],
    encoding: "utf8",
    maxBuffer: Infinity,
  });
  if (error) fail(`Cannot run ${command}: ${error.message}`);
  if (status !== 0) process.exit(status ?? 1);
  return stdout.trim();
}

export function fail(message: string): never {
  console.error(message);
  process.exit(1);
}
