// What the scenarios share: the model, and turns.

import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { Workerd } from "../../tests/support/workerd.ts";
import { cpu } from "../readings.ts";
import { now, question, type Script, type Served, WIDTH } from "./script.ts";
import type { Chat, System } from "./systems.ts";

const server = fork(`${import.meta.dirname}/model.ts`);
const [{ port }] = await once(server, "message");
server.unref();
server.channel?.unref();

export const MODEL_URL = `http://127.0.0.1:${port}/v1`;

export const PLAIN = { deltas: 200 };
/** Long enough for what a turn leaves behind, such as its alarm, so that this is counted too. */
export const AFTERMATH_MS = 1500;

export async function served(id: string): Promise<Served[]> {
  return (await (await fetch(`http://127.0.0.1:${port}/${id}`)).json()) as Served[];
}

export interface Finished {
  id: string;
  /** When the client first had each delta. */
  seenAt: number[];
}

/** Fails unless the client gets the whole answer. */
export async function turn(
  chat: Chat,
  script: Script,
  padding = "",
  id: string = crypto.randomUUID(),
): Promise<Finished> {
  const [seenAt, width]: [number[], number] = [[], script.width ?? WIDTH];
  const length = await chat.turn(question(id, script) + padding, (shown) => {
    for (const at = now(); seenAt.length < shown / width;) seenAt.push(at);
  });
  assert.equal(length, script.deltas * width);
  return { id, seenAt };
}

/** Milliseconds from the model to the client, for each delta of a paced turn. */
export async function lags({ id, seenAt }: Finished): Promise<number[]> {
  const [{ sentAt }] = await served(id);
  return seenAt.map((at, index) => at - sentAt[index]);
}

export async function connect(
  system: System,
  worker: Workerd,
  prefix: string,
  count: number,
): Promise<Chat[]> {
  const chats = [];
  for (let index = 0; index < count; index++) chats.push(await system.connect(worker, prefix + index));
  return chats;
}

/** CPU for each turn, with the conversations taking turns one at a time. */
export async function rounds(worker: Workerd, chats: Chat[], count: number, script: Script): Promise<number> {
  const before = cpu(worker);
  let last;
  for (let round = 0; round < count; round++) for (const chat of chats) last = await turn(chat, script);
  await sleep(AFTERMATH_MS);
  const used = cpu(worker) - before;
  assert.equal((await served(last!.id)).at(-1)!.results, script.calls ?? 0);
  return used / (count * chats.length);
}
