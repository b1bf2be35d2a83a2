// All that the checker is given: what the clients and the mocks saw, and the runtime's alarms.

import type { Entry } from "../support/index.ts";
import type { Job } from "./jobs.ts";

export interface Input extends Job {
  conversation: string;
  /** It was sent through Slack, so its answer is owed there. */
  isSlack: boolean;
  /** Each settled submission that a client was shown for it. */
  endings: { status: string; text?: string; reason?: string }[];
  /** When a person first tried to approve its call. */
  approvedAt?: number;
}

/** As a client read it at the end. */
export interface History {
  status: string;
  /** The kinds of its live tasks. */
  tasks: string[];
  entries: Entry[];
  /** The entries that watchers were shown on the way. */
  watched: Entry[];
  parent: { id: string; at: number } | null;
}

export interface Seen {
  /** Those that were acknowledged. */
  inputs: Input[];
  histories: Record<string, History>;
  /** The text of the bot's messages, by the thread's conversation. */
  posts: Record<string, string[]>;
  toolCalls: { tool: string; id: string; key: string; at: number }[];
  /** Why the model or Slack refused a request. */
  refusals: string[];
  /** Answers that a client should not have got, and waits that never ended. */
  complaints: string[];
  /** How often the runtime went down by itself. */
  crashes: number;
  /** The objects that still have an alarm. */
  armed: string[];
}
