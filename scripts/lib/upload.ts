import { keysWithLocalUrls } from "./local-urls.ts";
import { fail, run } from "./run.ts";
import { readConfig, wranglerOptions } from "./wrangler-config.ts";
import { QUIET, WRANGLER } from "./wrangler.ts";

/** Cloudflare refuses a variable of over 5 KB. */
const VARIABLE_BYTES = 5000;

/** Runs `wrangler deploy`, with a configuration that is too long for one variable cut into several. */
export function upload(args: string[]): void {
  let pieces;
  try {
    const { vars } = readConfig(wranglerOptions(args));
    const json = typeof vars.EVERTURN === "string" ? vars.EVERTURN : JSON.stringify(vars.EVERTURN ?? {});
    const local = keysWithLocalUrls(JSON.parse(json)).join(", ");
    if (local) throw new Error(`${local}: a Worker on Cloudflare cannot reach a local or private address`);
    pieces = inPieces(json);
  } catch (error) {
    fail((error as Error).message);
  }
  Object.assign(process.env, QUIET, pieces, { EVERTURN_FORWARD: Object.keys(pieces).join(" ") });
  const preload = ["--import", import.meta.resolve("./forward-vars.ts")];
  run(process.execPath, ["--no-warnings", ...preload, WRANGLER, "deploy", ...args]);
}

function inPieces(json: string): Record<string, string> {
  if (Buffer.byteLength(json) <= VARIABLE_BYTES) return {};
  const pieces: string[] = [];
  for (let rest = json; rest;) {
    const { read } = new TextEncoder().encodeInto(rest, new Uint8Array(VARIABLE_BYTES));
    pieces.push(rest.slice(0, read));
    rest = rest.slice(read);
  }
  const numbered = pieces.map((piece, index) => [`EVERTURN_${index + 1}`, piece]);
  return { EVERTURN: JSON.stringify({ pieces: pieces.length }), ...Object.fromEntries(numbered) };
}
