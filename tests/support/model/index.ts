// A strict stand-in for OpenAI chat completions (and compatible hosts), OpenAI Responses and
// Anthropic Messages. It refuses what they refuse; tests script its replies without naming a vendor.

export { flavours } from "./chat/hosts.ts";
export * from "./reply.ts";
export type * from "./request.ts";
export { type MockModel, type ModelOptions, type Refused, startModel } from "./server.ts";
