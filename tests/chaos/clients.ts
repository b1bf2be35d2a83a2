// The people of a chaos run: each has one conversation, over HTTP or in a Slack thread.

import { buttonOf, MENTION, type Message, type Workspace } from "../slack/workspace.ts";
import type { Client, Conversation, Entry } from "../support/index.ts";
import { call, persist } from "./caller.ts";
import type { Dice } from "./dice.ts";
import { answerOf, type Job, messageOf } from "./jobs.ts";
import type { Input } from "./seen.ts";

export const APPROVER = "UBOSS";

export interface Stage {
  api: Client;
  slack: Workspace;
  /** Resolves when the next job may begin. */
  cue(): Promise<void>;
  inputs: Input[];
  /** Every conversation that has been made, with the entries that its watchers saw. */
  watched: Map<string, Entry[]>;
  threads: Map<string, Message>;
}

const isSettled = ({ status }: { status: string }) => status === "done" || status === "unanswered";
const needsPerson = ({ kind }: Job) => ["approve", "deny", "order"].includes(kind);

/** Forks halfway, and leaves each branch without waiting for its last answer. */
export async function overHttp(stage: Stage, id: string, jobs: Job[], dice: Dice): Promise<void> {
  const chat = stage.api.conversation(id);
  const half = Math.ceil(jobs.length / 2);
  if (dice.percent(50)) return converse(stage, chat, jobs, dice);
  await converse(stage, chat, jobs.slice(0, half), dice);
  await call(chat, "POST", "/fork", { id: `${id}-fork` });
  await Promise.all([
    converse(stage, chat, jobs.slice(half, half + 1), dice.for("parent")),
    converse(stage, stage.api.conversation(`${id}-fork`), jobs.slice(half + 1), dice.for("fork")),
  ]);
}

async function converse(stage: Stage, chat: Conversation, jobs: Job[], dice: Dice): Promise<void> {
  const watched = stage.watched.get(chat.id) ?? [];
  for (const job of jobs) {
    await stage.cue();
    const send = () => call(chat, "POST", "/messages", { content: messageOf(job), request_id: job.tag });
    const accepted = await Promise.all(dice.percent(20) ? [send(), send()] : [send()]);
    const input = { ...job, conversation: chat.id, isSlack: false, endings: accepted.filter(isSettled) };
    stage.inputs.push(input);
    stage.watched.set(chat.id, watched);
    if (dice.percent(15)) await call(chat, "POST", "/compact", {});
    // With no client calling, only the alarm can bring this job back. The next one may queue behind it.
    if (!needsPerson(job) && (job === jobs.at(-1) || dice.percent(20))) continue;
    if (job.kind === "order") await payAndShip(chat, input);
    const transport = dice.pick(["wait", "socket", "stream"] as const);
    await persist(job.tag, async () => {
      if (transport !== "wait") watched.push(...(await watch(chat, transport, job.tag, watched.at(-1))));
      const submission = await call(chat, "GET", `/submissions/${job.tag}?wait=${transport === "wait"}`);
      if (isSettled(submission)) return input.endings.push(submission);
      if (submission.status === "waiting") await decide(chat, input);
    });
  }
}

/** The entries shown until the connection is lost, or the submission no longer needs watching. */
async function watch(chat: Conversation, transport: "socket" | "stream", id: string, last?: Entry) {
  const watcher = await chat[transport](`?after=${last?.seq ?? 0}`).catch(() => undefined);
  const isOver = ({ type, view, approvals, submission }: any) =>
    (view ?? { approvals }).approvals?.length > 0 ||
    view?.submissions.every((open: { id: string }) => open.id !== id) ||
    (type === "settled" && submission.id === id);
  await watcher?.next(isOver).catch(() => {});
  watcher?.close();
  return watcher?.entries ?? [];
}

async function decide(chat: Conversation, input: Input): Promise<void> {
  const approved = input.kind === "approve";
  for (const { id } of (await call(chat, "GET", "")).approvals) {
    if (approved) input.approvedAt ??= Date.now();
    await call(chat, "POST", `/approvals/${id}`, { approved });
  }
}

/** Plays the webhooks that a task of the shop waits for. */
async function payAndShip(chat: Conversation, { tag }: Input): Promise<void> {
  const order = await persist(`the order of ${tag}`, async () => {
    const { tasks } = await call(chat, "GET", "/tasks");
    const order = tasks.find(({ kind }: { kind: string }) => kind === "shop.order");
    return order ?? isSettled(await call(chat, "GET", `/submissions/${tag}`));
  });
  if (order === true) return;
  for (const [signal, value] of Object.entries({ paid: "7", shipped: '"post"' })) {
    // A delivery whose answer was lost may have ended the task.
    const options = { headers: { "idempotency-key": signal }, tolerated: [404] };
    await call(chat, "POST", `/tasks/${order.id}/signals/${signal}`, value, options);
  }
}

/** Looks only at Slack, so nothing but Slack's events wakes the objects. */
export async function inSlack(stage: Stage, channel: string, jobs: Job[]): Promise<void> {
  const { slack } = stage;
  let root: Message | undefined;
  for (const job of jobs) {
    await stage.cue();
    const earlier = root ? slack.posts(root).length : 0;
    const message = await slack.say(root ?? channel, "UANN", `${root ? "" : MENTION} ${messageOf(job)}`);
    const thread = (root ??= message);
    const conversation = `slack:${channel}:${thread.ts}`;
    const input: Input = { ...job, conversation, isSlack: true, endings: [] };
    stage.inputs.push(input);
    stage.watched.set(`slack:${channel}`, []).set(conversation, []);
    stage.threads.set(conversation, thread);

    const label = job.kind === "approve" ? "Approve" : "Deny";
    const clicked = new Set<Message>();
    await persist(job.tag, async () => {
      for (const card of slack.posts(thread).slice(earlier)) {
        if (clicked.has(card) || !buttonOf(card, label)) continue;
        if (job.kind === "approve") input.approvedAt ??= Date.now();
        clicked.add(card);
        await slack.click(card, label, APPROVER);
      }
      const said = slack.said(thread).slice(earlier);
      return said.some((post) => post === answerOf(job.tag) || post.startsWith(":warning:"));
    });
  }
}
