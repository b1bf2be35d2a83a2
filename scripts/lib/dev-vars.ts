import { randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import path from "node:path";
import { unstable_getVarsForDev } from "wrangler";
import { readConfig } from "./wrangler-config.ts";

const USUAL = [
  "EVERTURN",
  "EVERTURN_TOKEN",
  "ANTHROPIC_API_KEY",
  "OPENAI_API_KEY",
  "OPENROUTER_API_KEY",
  "GEMINI_API_KEY",
  "DEEPSEEK_API_KEY",
  "CLOUDFLARE_API_TOKEN",
  "CLOUDFLARE_ACCOUNT_ID",
];

interface DevVars {
  /** The local Worker's, which is made and saved if there is none. */
  token: string;
  /** The names of the environment variables that the Worker needs. */
  forward: string[];
  /** Holds the configuration and `.dev.vars`. */
  directory: string;
}

/** The environment wins over `.dev.vars`. */
export function devVars(args: { config?: string; env?: string }): DevVars {
  const { configPath, vars } = readConfig(args);
  const directory = path.dirname(configPath ?? ".");
  const saved = unstable_getVarsForDev(configPath, undefined, vars, args.env, true);
  const shared = path.join(directory, ".dev.vars");
  const file = existsSync(`${shared}.${args.env}`) ? `${shared}.${args.env}` : shared;
  if (existsSync(file)) checkAllRead(file, Object.keys(saved));

  const configuration = process.env.EVERTURN || JSON.stringify(saved.EVERTURN?.value ?? "");
  const mentioned = Array.from(configuration.matchAll(/\$\{(\w+)\}/g), (match) => match[1]);
  const forward = [...new Set([...USUAL, ...mentioned])].filter((name) => process.env[name]);

  let token = process.env.EVERTURN_TOKEN || String(saved.EVERTURN_TOKEN?.value ?? "");
  if (!token) {
    token = randomBytes(24).toString("hex");
    appendFileSync(file, `${existsSync(file) ? "\n" : ""}EVERTURN_TOKEN=${token}\n`, { mode: 0o600 });
  }
  return { token, forward, directory };
}

/** Wrangler skips a line that it cannot read, and the demo model would then answer with no word of why. */
function checkAllRead(file: string, read: string[]): void {
  const lines = readFileSync(file, "utf8").split(/\r\n|\r|\n/);
  for (const name of USUAL.filter((name) => name !== "EVERTURN" && !read.includes(name))) {
    const index = lines.findIndex((line) => RegExp(`^[^#=]*(?<![\\w{])${name}\\b`, "i").test(line));
    if (index >= 0) throw new Error(`${file}, line ${index + 1}: write it as ${name}=VALUE`);
  }
}
