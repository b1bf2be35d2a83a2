// A model, tools and a Slack that fail, stall and rate-limit, but give way within the default retries.

import { setTimeout as sleep } from "node:timers/promises";
import { limited, type Workspace } from "../slack/workspace.ts";
import {
  asksForSummary,
  drop,
  endEarly,
  type Mocks,
  type ModelRequest,
  never,
  overloaded,
  pause,
  rateLimited,
  type Reply,
  stall,
  type Step,
  streamError,
  text,
  thinking,
  toolCall,
} from "../support/index.ts";
import type { Dice } from "./dice.ts";
import { deltasOf, type Job, jobIn, tagsIn } from "./jobs.ts";

const FAULT_PERCENT = 20;
/** Attempts at one thing that may be made to fail. */
const MOST_FAULTS = 2;

/** What the model calls for a job. */
function callsFor({ tag, kind }: Job): Step[] {
  const script = `
    const attempt = (call) => call.catch((error) => error.message);
    await Promise.all([1, 2].map((n) => attempt(tools.lookup({ id: "${tag} " + n }))));
    await attempt(tools.deploy({ id: "${tag}" }));
    return attempt(tools.lookup({ id: "${tag} 3" }));`;
  const calls = {
    talk: [],
    lookup: [toolCall("lookup", { id: `${tag} 1` }), toolCall("lookup", { id: `${tag} 2` })],
    deploy: [toolCall("deploy", { id: tag })],
    approve: [toolCall("refund", { id: tag })],
    deny: [toolCall("refund", { id: tag })],
    script: [toolCall("codemode", { code: script })],
    delegate: [toolCall("subagent", { task: `job ${tag}s deploy for ${tag}` })],
    order: [toolCall("order", { item: tag })],
    panic: [toolCall("crash_again", { id: tag })],
  };
  return calls[kind];
}

/** The reply to a request, and a name that is the same for each attempt at it. */
function intended(request: ModelRequest, dice: Dice): [name: string, steps: Step[]] {
  const { messages, lastUserText } = request;
  if (asksForSummary(request)) {
    const last = tagsIn(lastUserText).at(-1);
    return [`summary ${last}`, [pause(200), text(`They had come to ${last}.`)]];
  }
  const isAsked = messages.findLast(({ role }) => role !== "system")!.role === "user";
  const job = isAsked ? jobIn(lastUserText) : undefined;
  if (job && job.kind !== "talk") return [`call ${job.tag}`, [thinking("Which tool?"), ...callsFor(job)]];
  // A compaction may have replaced the job's message by now.
  const tag = tagsIn(JSON.stringify(messages.map(({ text, calls }) => [text, calls]))).at(-1)!;
  const gap = pause(dice.for(tag).pick([0, 0, 20, 120]));
  return [`answer ${tag}`, [thinking("So."), text(deltasOf(tag).flatMap((delta) => [delta, gap]))]];
}

/** Returns a count of the faults caused, by kind, which keeps growing. */
export function misbehave({ model, tools }: Mocks, slack: Workspace, dice: Dice): Record<string, number> {
  const [attempts, caused] = [new Map<string, number>(), {} as Record<string, number>];

  /** Has this attempt fail in one of the given ways, or go well. */
  function perhaps<T>(service: string, name: string, well: () => T, faults: Record<string, () => T>): T {
    const attempt = attempts.get(service + name) ?? 0;
    attempts.set(service + name, attempt + 1);
    const roll = dice.for(`${service} ${name} ${attempt}`);
    if (attempt >= MOST_FAULTS || !roll.percent(FAULT_PERCENT)) return well();
    const [kind, fault] = roll.pick(Object.entries(faults));
    caused[`${service} ${kind}`] = (caused[`${service} ${kind}`] ?? 0) + 1;
    return fault();
  }

  model.respond((request) => {
    const [name, steps] = intended(request, dice);
    const begun = [thinking("So."), text("Let me "), pause(100)];
    return perhaps<Reply>("model", name, () => steps, {
      "rate limits": () => rateLimited(1),
      overloads: overloaded,
      stalls: () => [...begun, stall()],
      "broken streams": () => [...begun, dice.for(name).pick([drop(), endEarly(), streamError()])],
    });
  });

  for (const tool of ["lookup", "deploy", "refund"]) {
    tools.on(tool, ({ args }) => {
      const name = `${tool} ${args.id}`;
      const well = () => sleep(dice.for(name).below(800), "Done");
      return perhaps<Promise<string | Response>>("tool", name, well, {
        "rate limits": async () => new Response("Slow down", { status: 429 }),
        errors: async () => new Response("Broken", { status: 500 }),
        stalls: never,
        "lost responses": () => Promise.reject(new Error("the connection breaks")),
      });
    });
  }

  slack.intercept = ({ method, args }, perform) => {
    const name = `${method} ${args.channel} ${tagsIn(args.text ?? "")[0] ?? args.ts}`;
    const limit = { "rate limits": () => limited(1) };
    // Only a rate limit keeps Slack from saying whether it has a post.
    if (!method.startsWith("chat.")) return perhaps<unknown>("Slack", name, perform, limit);
    return perhaps<unknown>("Slack", name, perform, {
      ...limit,
      errors: () => new Response("Broken", { status: 500 }),
      stalls: () => sleep(3000, perform()),
      "lost responses": () => perform() && "drop",
    });
  };
  return caused;
}
