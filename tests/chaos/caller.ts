// How every client of a chaos run behaves: it tries again after a lost connection or a 503.

import { setTimeout as sleep } from "node:timers/promises";
import type { Conversation } from "../support/index.ts";

const PAUSE_MS = 250;
/** Several of the longest delays between restarts. */
const PATIENCE_MS = 300_000;

/** Tries until that gives something truthy, and returns it. */
export async function persist<T>(what: string, attempt: () => T | Promise<T>): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + PATIENCE_MS; Date.now() < deadline; await sleep(PAUSE_MS)) {
    const value = await attempt();
    if (value) return value;
  }
  throw new Error(`${what} never ended`);
}

/** The body of a success. Any refusal but those `tolerated` throws. */
export async function call(
  chat: Conversation,
  method: string,
  path: string,
  body?: unknown,
  { headers = {}, tolerated = [] as number[] } = {},
): Promise<any> {
  const what = `${method} ${chat.path}${path}`;
  const answer = await persist(what, async () => {
    const answer = await chat.request(method, path, body, headers).catch(() => undefined);
    return answer?.status === 503 ? undefined : answer;
  });
  if (answer.status < 300 || tolerated.includes(answer.status)) return answer.body;
  throw new Error(`${what}: ${answer.status} ${JSON.stringify(answer.body)}`);
}
