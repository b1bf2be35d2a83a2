import type { LiveState, Task, View } from "@everturn/client";
import { useSignal } from "@preact/signals";
import { X } from "lucide-preact";
import { useEffect } from "preact/hooks";
import { time } from "../model/format.ts";
import { useAccount, useSession } from "./context.ts";
import { IconButton } from "./parts.tsx";

/** A task can change without an event, so the list is polled while it is on show. */
const POLL_MS = 2000;

const NAMES = new Map([
  ["everturn.run", "Answering"],
  ["everturn.tool", "Tool call"],
  ["everturn.compaction", "Summarising"],
  ["everturn.warming", "Keeping the cache warm"],
  ["everturn.settlement", "Settling the budget"],
  ["subagent.delegation", "Sub-agent"],
  ["schedule.timer", "Schedule"],
]);

export function Tasks({ view }: { view: View }) {
  const account = useAccount();
  const { api, live } = useSession();
  const tasks = useSignal<Task[] | null>(null);

  useEffect(() => {
    let isCurrent = true;
    let timer: ReturnType<typeof setTimeout>;
    const poll = async () => {
      const latest = document.hidden ? null : await api.tasks().catch(() => null);
      if (!isCurrent) return;
      if (latest) tasks.value = latest;
      if (latest?.length !== 0) timer = setTimeout(poll, POLL_MS);
    };
    void poll();
    return () => ((isCurrent = false), clearTimeout(timer));
  }, [view]);

  const all = tasks.value ?? [];
  const under = (owner?: string) => {
    const owned = all.filter((task) => task.owner === owner);
    if (owned.length === 0) return null;
    return (
      <ul class="tasks">
        {owned.map((task) => (
          <li key={task.id}>
            <div>
              <span class="dot" data-status={task.status} />
              <span class="clipped">{toolOf(task, live.state) ?? labelOf(task)}</span>
              <small class="clipped">{progressOf(task)}</small>
              {account.may.manage && task.background && !owner && (
                <IconButton
                  icon={X}
                  label="Cancel task"
                  onClick={() => account.attempt(() => api.abortTask(task.id))}
                />
              )}
            </div>
            {under(task.id)}
          </li>
        ))}
      </ul>
    );
  };
  return (
    <section aria-label="Tasks">
      <h3>Tasks</h3>
      {under() ?? <p class="muted">{tasks.value ? "Nothing is running." : "Loading…"}</p>}
    </section>
  );
}

function toolOf({ kind, call_id, conversation }: Task, state: LiveState): string | undefined {
  if (kind !== "everturn.tool") return undefined;
  const entries = (conversation === 0 ? state : state.children.get(conversation))?.entries ?? [];
  const calls = entries.flatMap(({ content }) => content.filter((block) => block.type === "tool_call"));
  return calls.findLast(({ id }) => id === call_id)?.name;
}

function labelOf({ kind, name }: Task): string {
  const label = NAMES.get(kind) ?? kind;
  return name && !kind.startsWith("everturn.") ? `${label}: ${name}` : label;
}

function progressOf({ status, reason, until, signal }: Task): string {
  if (reason) return `${status}: ${reason}`;
  if (signal === "everturn.decision") return "needs approval";
  if (signal && !signal.startsWith("everturn.")) return `waits for ${signal}`;
  return until ? `until ${time(until)}` : status;
}
