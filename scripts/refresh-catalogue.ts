// Rewrites the catalogue of models from the data in an npm package.
// Usage: node scripts/refresh-catalogue.ts [VERSION]

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const SOURCE = "@earendil-works/pi-ai";
const TARGET = join(import.meta.dirname, "../providers/src/catalogue/models.tsv");

/** Our providers, and the source's file for each. */
const FILES = {
  anthropic: "anthropic",
  cloudflare: "cloudflare-workers-ai",
  deepseek: "deepseek",
  gemini: "google",
  openai: "openai",
  openrouter: "openrouter",
};

const LEVELS = { off: "0", minimal: "1", low: "l", medium: "m", high: "h", xhigh: "x", max: "M" };

const COLUMNS = [
  "provider:id, in byte order",
  "context window",
  "output limit",
  "thinking levels: 0 off, 1 minimal, l low, m medium, h high, x xhigh, M max",
  "flags: t text only, a adaptive thinking, s system messages, c tool changes, r needs reasoning_content",
  "US dollars per million tokens: input,output,cache read,cache write",
  "and on: threshold:prices, for requests with more input than the threshold",
];

interface Rates {
  input: number;
  output: number;
  cacheRead: number;
  cacheWrite: number;
}

interface Model {
  id: string;
  type: string;
  reasoning: boolean;
  input: string[];
  contextWindow: number;
  maxTokens: number;
  cost: Rates & { tiers?: (Rates & { inputTokensAbove: number })[] };
  thinkingLevelMap?: Record<string, string | null>;
  compat?: Record<string, unknown>;
}

function levels({ id, reasoning, thinkingLevelMap: names = {}, compat = {} }: Model): string {
  const has = (level: string) => {
    if (level in names) return names[level] !== null;
    if (level === "minimal") return !compat.forceAdaptiveThinking && !id.startsWith("@cf/");
    if (level === "off") return id !== "gemini-2.5-pro";
    return level !== "xhigh" && level !== "max";
  };
  return Object.entries(LEVELS)
    .flatMap(([level, letter]) => (reasoning && has(level) ? letter : []))
    .join("");
}

function flags({ input, compat = {} }: Model): string {
  return Object.entries({
    t: !input.includes("image"),
    a: compat.forceAdaptiveThinking,
    s: compat.supportsMidConvoSystemMessages,
    c: compat.supportsMidConvoToolChanges || compat.supportsAdditionalTools,
    r: compat.requiresReasoningContentOnAssistantMessages,
  })
    .flatMap(([letter, set]) => (set ? letter : []))
    .join("");
}

/** The source writes 0 for a cache rate that does not exist, where the input rate applies. */
function rates({ input, output, cacheRead, cacheWrite }: Rates): string {
  const figures = [input, output, cacheRead, cacheWrite];
  if (!figures.every((rate) => rate >= 0)) throw new Error(`bad prices: ${figures}`);
  return [input, output, cacheRead || "", cacheWrite || ""].join(",").replace(/,+$/, "");
}

function row(provider: string, model: Model): string {
  const { id, contextWindow, maxTokens, cost } = model;
  if (!/^[!-~]+$/.test(id) || !(contextWindow > 0 && maxTokens > 0)) throw new Error(`bad entry: ${id}`);
  // A limit that is most of the window would leave no room for the prompt.
  const outputLimit = maxTokens * 2 > contextWindow ? Math.floor(contextWindow / 4) : maxTokens;
  // A router's price is listed as 0, but is that of whichever model it picks.
  const priced = cost.input > 0 || cost.output > 0 || provider !== "openrouter" || id.endsWith(":free");
  const tiers = (cost.tiers ?? []).map((tier) => `${tier.inputTokensAbove}:${rates(tier)}`);
  const prices = priced ? [rates(cost), ...tiers] : [""];
  const columns = [`${provider}:${id}`, contextWindow, outputLimit, levels(model), flags(model), ...prices];
  return columns.map((column) => column || "-").join("\t");
}

function refresh(directory: string, wanted: string): void {
  const run = (command: string, ...args: string[]) =>
    execFileSync(command, args, { cwd: directory, encoding: "utf8" }).trim();
  const read = (path: string) => JSON.parse(readFileSync(join(directory, "package", path), "utf8"));

  run("tar", "xzf", run("npm", "pack", "--silent", `${SOURCE}@${wanted}`));
  const { version, license } = read("package.json");
  if (license !== "MIT") throw new Error(`${SOURCE} is now licensed as ${license}`);

  const rows = Object.entries(FILES).flatMap(([provider, file]) => {
    const byApi: Record<string, Record<string, Model>> = read(`dist/providers/data/${file}.json`);
    const models = Object.values(byApi)
      .flatMap((models) => Object.values(models))
      .filter((model) => model.type === "chat" && !model.id.endsWith(":batch"));
    if (models.length === 0) throw new Error(`${file}.json lists no chat models`);
    return [...new Map(models.map((model) => [model.id, row(provider, model)])).values()];
  });
  const header = [
    `Written by scripts/refresh-catalogue.ts from ${SOURCE} ${version} (MIT; see providers/NOTICE).`,
    ...COLUMNS.map((column, index) => `${index + 1}. ${column}`),
  ];
  writeFileSync(TARGET, [...header.map((line) => `# ${line}`), ...rows.sort(), ""].join("\n"));
  console.log(`Wrote ${rows.length} models from ${SOURCE} ${version}.`);
}

const directory = mkdtempSync(join(tmpdir(), "catalogue-"));
try {
  refresh(directory, process.argv[2] ?? "latest");
} finally {
  rmSync(directory, { recursive: true });
}
