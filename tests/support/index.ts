// All that an end-to-end test needs. app.ts shows the shortest one.

export * from "./app.ts";
export * from "./client.ts";
export * from "./hosts.ts";
export * from "./model/index.ts";
export * from "./scripts.ts";
export * from "./tool-server.ts";
export * from "./users.ts";
export * from "./waiting.ts";
export * from "./watchers.ts";
export { builtWorker } from "./workerd.ts";
