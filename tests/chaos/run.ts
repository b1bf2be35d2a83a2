// One chaos run: clients work through their jobs while workerd is killed, redeployed and made to evict.

import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { withSlack } from "../slack/bot.ts";
import { Workspace } from "../slack/workspace.ts";
import { storedAlarms } from "../support/data-files.ts";
import {
  builtWorker,
  Client,
  type Conversation,
  type Entry,
  gate,
  type Mocks,
  MODEL,
  MODEL_KEY,
  startModel,
  TOKEN,
  ToolServer,
  variables,
} from "../support/index.ts";
import { Workerd } from "../support/workerd.ts";
import { call, persist } from "./caller.ts";
import { APPROVER, inSlack, overHttp, type Stage } from "./clients.ts";
import { Dice } from "./dice.ts";
import { type Job, KINDS } from "./jobs.ts";
import { misbehave } from "./outside.ts";
import type { History, Seen } from "./seen.ts";

export const BUILDS = ["everturn-test-shop-v1", "everturn-test-shop-v2"];
const JOBS_EACH = 6;
const MOST_BUSY = 8;
const WINDOW = 8000;
const THREADS_PER_CHANNEL = 4;
/** A conversation that draws on a budget, as Slack's do, gives back its lease this long after taking it. */
const LEASE_MS = 60_000;

export interface Plan {
  seed: number;
  conversations: number;
  /** Kills, evictions and redeploys. */
  blows: number;
  /** Saves a minute, by not counting the tasks and alarms that will give leases back. */
  skipsLeases?: boolean;
  log?: (line: string) => void;
}

export interface Outcome {
  seen: Seen;
  /** What was done to it, by kind. */
  faults: Record<string, number>;
  modelRequests: number;
  logs: string;
}

export async function runChaos(plan: Plan): Promise<Outcome> {
  const dice = new Dice(plan.seed);
  await using stack = new AsyncDisposableStack();
  const model = stack.adopt(await startModel({ apiKey: MODEL_KEY, contextWindow: WINDOW }), (it) =>
    it.close(),
  );
  const tools = stack.adopt(await ToolServer.start(), (it) => it.close());
  const slack = stack.adopt(await Workspace.start(), (it) => it.close());
  const faults = misbehave({ model, tools }, slack, dice.for("outside"));
  const count = (kind: string) => (faults[kind] = (faults[kind] ?? 0) + 1);
  const deploy = (release: number) => deployment({ model, tools }, slack, release);
  const worker = stack.use(
    await Workerd.start({ ...deploy(0), autoRestart: true, controlled: true, memoryMb: 128 }),
  );
  slack.app = worker;

  const waiting: (() => void)[] = [];
  const cue = () => {
    const turn = gate();
    waiting.push(turn.open);
    return turn;
  };
  const api = new Client(worker, TOKEN);
  const stage: Stage = { api, slack, cue, inputs: [], watched: new Map(), threads: new Map() };
  const complaints: string[] = [];
  const people = new Set(
    Array.from({ length: plan.conversations }, (_, index) => {
      const person: Promise<unknown> = play(stage, index, dice.for(`person ${index}`))
        .catch((error) => complaints.push(error.message))
        .finally(() => people.delete(person));
      return person;
    }),
  );

  // Jobs begin in step with the blows, and blows wait for a backlog to clear. So however slow the machine, each
  // lands on work in flight, and most work gets through before its restart limit.
  const [blows, jobs] = [dice.for("blows"), plan.conversations * JOBS_EACH];
  for (let blow = 1, begun = 0, release = 0; blow <= plan.blows; blow++) {
    await atMost(30_000, () => people.size - waiting.length <= MOST_BUSY);
    for (; begun < (jobs * blow) / plan.blows; begun++) {
      await persist("the wait for a free client", () => waiting.length > 0 || people.size === 0);
      waiting.splice(blows.for(`cue ${begun}`).below(waiting.length || 1), 1)[0]?.();
    }
    const requests = model.requests.length;
    await atMost(2000, () => model.requests.length > requests);
    await sleep(blows.below(1200));
    const kind = (["kills", "evictions", "kills", "redeploys", "evictions"] as const)[blow % 5];
    if (kind === "evictions") await evictSome(worker, stage, () => count("hibernations"));
    else await worker.restart(kind === "redeploys" ? deploy(++release) : {});
    count(kind);
    if (blow % 20 === 0) plan.log?.(`${blow} blows, ${stage.inputs.length} inputs`);
  }
  // A task that the second build has migrated is blocked under the first.
  await worker.restart(deploy(1));
  await Promise.all(people);

  const armed = await alarmsLeft(worker, plan);
  const counts = (task: string) => !(plan.skipsLeases && task === "everturn.settlement");
  const histories: Seen["histories"] = {};
  for (const [id, watched] of stage.watched) {
    await read(api.conversation(id), watched).then(
      (history) => (histories[id] = { ...history, tasks: history.tasks.filter(counts) }),
      (error) => complaints.push(error.message),
    );
  }
  for (const { conversation, tag, endings } of stage.inputs.filter(({ isSlack }) => !isSlack)) {
    const options = { tolerated: [404] };
    endings.push(
      await call(api.conversation(conversation), "GET", `/submissions/${tag}`, undefined, options),
    );
  }
  const seen: Seen = {
    inputs: stage.inputs,
    histories,
    posts: Object.fromEntries([...stage.threads].map(([id, root]) => [id, slack.said(root)])),
    toolCalls: tools.calls.all
      .filter(({ args }) => args !== null)
      .map(({ name, args, headers, at }) => ({
        tool: name,
        id: args.id,
        key: String(headers["idempotency-key"]),
        at,
      })),
    refusals: [...model.refused.map(({ reason }) => reason), ...slack.offences],
    complaints,
    crashes: worker.crashes,
    armed,
  };
  return { seen, faults, modelRequests: model.requests.length, logs: worker.logs };
}

async function atMost(ms: number, until: () => boolean): Promise<void> {
  for (const deadline = Date.now() + ms; Date.now() < deadline && !until();) await sleep(20);
}

/** Each release has the other build, and another prompt. */
function deployment(mocks: Mocks, slack: Workspace, release: number) {
  const config = {
    instructions: `This is release ${release}.`,
    extensions: ["codemode", "subagent"],
    idle_timeout_seconds: 5,
    models: { [MODEL]: { context_window: WINDOW, max_output_tokens: 500 } },
  };
  const vars: any = variables(mocks, withSlack(slack.apiUrl, { config, slack: { approvers: [APPROVER] } }));
  for (const tool of Object.values<any>(vars.EVERTURN.tools)) tool.timeout_seconds = 5;
  return { build: builtWorker(BUILDS[release % BUILDS.length]), vars };
}

/** One person in five is in Slack, and one in twenty calls the tool that panics. */
function play(stage: Stage, index: number, dice: Dice): Promise<void> {
  const isInSlack = index % 5 === 1;
  const kinds = KINDS.filter((kind) => kind !== "panic" && !(isInSlack && kind === "order"));
  const first = dice.below(kinds.length);
  const jobs = Array.from({ length: JOBS_EACH }, (_, n): Job => ({
    tag: `c${index}j${n}`,
    kind: index % 20 === 0 && n === 1 ? "panic" : kinds[(first + n) % kinds.length],
  }));
  const channel = `C${100 + Math.floor(index / 5 / THREADS_PER_CHANNEL)}`;
  return isInSlack ? inSlack(stage, channel, jobs) : overHttp(stage, `c${index}`, jobs, dice);
}

/** Resets the newest jobs' objects in the middle of their work, and has those before them hibernate. */
async function evictSome(worker: Workerd, { inputs }: Stage, hibernated: () => void): Promise<void> {
  const objects = (start: number, end?: number) => inputs.slice(start, end).map((it) => it.conversation);
  // Either fails if a panic has taken the runtime down. Hibernation waits for an object to be idle.
  await Promise.allSettled(objects(-4).map((id) => worker.control(id, "reset")));
  for (const id of objects(-12, -4)) worker.control(id, "hibernate").then(hibernated, () => {});
}

/** Waits for the alarms to run out, and wakes no object. */
async function alarmsLeft(worker: Workerd, { skipsLeases }: Plan): Promise<string[]> {
  const isLease = ({ name, at }: { name: string; at: number }) =>
    name.startsWith("slack:") && at > Date.now() + 2000 && at < Date.now() + LEASE_MS;
  const armed = () =>
    storedAlarms(path.join(worker.dataDir, "Conversation"))
      .filter((alarm) => !(skipsLeases && isLease(alarm)))
      .map(({ name }) => name);
  return persist("the alarms", () => armed().length === 0).then(() => [], armed);
}

/** The view comes first, before waking can have finished what was stuck. */
async function read(chat: Conversation, watched: Entry[]): Promise<History> {
  const { status, parent } = await call(chat, "GET", "");
  const tasks = (await chat.tasks()).map(({ kind }) => kind);
  return { status, parent, tasks, watched, entries: await chat.entries() };
}
