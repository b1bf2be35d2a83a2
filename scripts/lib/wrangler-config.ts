import { parseArgs } from "node:util";
import { unstable_readConfig } from "wrangler";

/** The options among wrangler's arguments. */
export function wranglerOptions(args: string[]): { config?: string; env?: string } {
  const options = { config: { type: "string", short: "c" }, env: { type: "string", short: "e" } } as const;
  return parseArgs({ args, options, strict: false }).values as { config?: string; env?: string };
}

/** Wrangler's configuration. An error says where it is wrong. */
export function readConfig(options: { config?: string; env?: string }) {
  let config;
  try {
    config = unstable_readConfig(options, { hideWarnings: true });
  } catch (error) {
    const { message, location } = error as Error & { location?: { file: string; line: number } };
    throw location ? new Error(`${location.file}, line ${location.line}: ${message}`) : error;
  }
  const miswritten = Object.keys(config.vars).find((name) => /^everturn$/i.test(name) && name !== "EVERTURN");
  if (miswritten) throw new Error(`${config.configPath}: write vars.${miswritten} as vars.EVERTURN`);
  return config;
}
