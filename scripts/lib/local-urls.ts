// URLs that work on a developer's machine, and that a deployed Worker cannot reach.

import { BlockList, isIP } from "node:net";

const URL_KEYS = new Set(["url", "base_url", "api_url"]);
/** Their usual addresses are on loopback. */
const LOCAL_PROVIDERS = new Set(["ollama", "llama-cpp"]);
const NETWORKS = [
  "0.0.0.0/8",
  "10.0.0.0/8",
  "127.0.0.0/8",
  "169.254.0.0/16",
  "172.16.0.0/12",
  "192.168.0.0/16",
  "::/127",
  "fc00::/7",
];

const familyOf = (address: string) => (isIP(address) === 6 ? "ipv6" : "ipv4");
const local = new BlockList();
for (const [address, bits] of NETWORKS.map((network) => network.split("/"))) {
  local.addSubnet(address, Number(bits), familyOf(address));
}

function isLocal(url: string): boolean {
  const host = URL.parse(url)?.hostname.replace(/^\[|]$/g, "") ?? "";
  return isIP(host) ? local.check(host, familyOf(host)) : /(^|\.)(localhost|local|internal)\.?$/.test(host);
}

function* keysIn(value: unknown, path: string): Generator<string> {
  for (const [key, field] of Object.entries(typeof value === "object" && value ? value : {})) {
    if (URL_KEYS.has(key) && typeof field === "string" && isLocal(field)) yield path + key;
    yield* keysIn(field, `${path}${key}.`);
  }
}

interface Configuration {
  model?: unknown;
  providers?: Record<string, { base_url?: unknown }>;
}

/** The keys are named, and not the URLs, which may hold secrets. */
export function keysWithLocalUrls(configuration: Configuration): string[] {
  const [provider] = String(configuration.model).split(":");
  const isLocalModel = LOCAL_PROVIDERS.has(provider) && !configuration.providers?.[provider]?.base_url;
  return [...keysIn(configuration, ""), ...(isLocalModel ? ["model"] : [])];
}
