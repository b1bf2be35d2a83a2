// What the scenarios share: the model, turns, and readings of the workerd process. Linux only.

import assert from "node:assert/strict";
import { fork } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import type { Workerd } from "../../tests/support/workerd.ts";
import { now, question, type Script, type Served, WIDTH } from "./script.ts";
import type { Chat } from "./systems.ts";

const server = fork(`${import.meta.dirname}/model.ts`);
const [{ port }] = await once(server, "message");
server.unref();
server.channel?.unref();

export const MODEL_URL = `http://127.0.0.1:${port}/v1`;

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

/** Of all its threads, in milliseconds. */
export function cpu({ pid }: Workerd): number {
  const nanoseconds = (thread: string) =>
    Number(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8").split(" ")[0]);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + nanoseconds(thread), 0) / 1e6;
}

/** Resident memory, in MiB. */
export function memory({ pid }: Workerd): number {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024;
}

export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}
