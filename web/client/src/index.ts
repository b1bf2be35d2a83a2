export { Conversation, Everturn } from "./api.ts";
export { textOf, visibleEntries } from "./history.ts";
export { type ClientOptions, EverturnError, type Token } from "./http.ts";
export { type Listener, LiveConversation, type LiveOptions, randomId } from "./live.ts";
export type { Connection, LiveState, Thread, Unsent } from "./state.ts";
export type * from "./wire.ts";
