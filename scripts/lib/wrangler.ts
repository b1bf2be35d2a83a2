import { createRequire } from "node:module";

/** Wrangler's program, without the launcher that would start it in a second process. */
export const WRANGLER = createRequire(import.meta.url).resolve("wrangler");

/** The environment that stops wrangler's telemetry, update checks and other calls of its own. */
export const QUIET = {
  WRANGLER_SEND_METRICS: "false",
  WRANGLER_SEND_ERROR_REPORTS: "false",
  WRANGLER_HIDE_BANNER: "true",
  WRANGLER_NO_SKILLS_UPDATE_PROMPTS: "true",
  CLOUDFLARE_CF_FETCH_ENABLED: "false",
  DO_NOT_TRACK: "1",
};
