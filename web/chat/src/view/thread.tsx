import { type Input, type LiveState, type Parent, type Block } from "@everturn/client";
import { useSignal } from "@preact/signals";
import { GitBranch, RefreshCw } from "lucide-preact";
import { Fragment } from "preact";
import { useEffect, useMemo } from "preact/hooks";
import { sentence } from "../model/format.ts";
import { linkTo } from "../model/route.ts";
import { rowsOf } from "../model/rows.ts";
import { hasEnded } from "../model/sessions.ts";
import { ApprovalCard } from "./approval.tsx";
import { Bubble, InFlight } from "./blocks.tsx";
import { useAccount, useSession } from "./context.ts";
import { Message } from "./message.tsx";
import { Scroller } from "./scroller.tsx";

export function Thread() {
  const account = useAccount();
  const session = useSession();
  const state = session.state.value;
  const { entries, view, unsent, hasOlder } = state;
  const isAnswering = state.text !== "" || state.thinking !== "";
  const isIdle = view?.status === "idle" && unsent.length === 0 && !hasEnded(state);
  const rows = useMemo(() => rowsOf(entries, isAnswering), [entries, isAnswering]);
  const parent = view?.parent;

  // Reusing these nodes spares the history a diff for every word that streams.
  const history = useMemo(() => {
    const forkRow = parent && rows.findLast(({ entry }) => entry.seq <= parent.at);
    return rows.map((row, index) => {
      const next = rows[index + 1]?.entry.kind;
      return (
        <Fragment key={row.entry.seq}>
          <Message row={row} isIdle={isIdle} endsTurn={next ? next !== "assistant" : isIdle} />
          {row === forkRow && <ForkPoint parent={parent!} />}
        </Fragment>
      );
    });
  }, [rows, isIdle, parent]);

  const olderFailed = useSignal(false);
  const loadOlder = () => session.live.loadOlder().catch(() => void (olderFailed.value = true));
  useEffect(() => void (olderFailed.value = false), [state.connection]);

  const last = rows.at(-1)?.entry;
  const lacksAnswer = isIdle && (last?.kind === "user" || last?.kind === "error") && account.may.write;
  const isWorking = view?.status === "running" && state.connection === "open" && !isAnswering;
  return (
    <Scroller
      oldest={entries[0]?.seq}
      jumpOn={unsent.at(-1)?.request_id}
      onNearStart={() => olderFailed.value || void loadOlder()}
    >
      {hasOlder && (
        <button class="button quiet centred" onClick={() => ((olderFailed.value = false), loadOlder())}>
          {olderFailed.value ? "Earlier messages did not load. Try again" : "Loading earlier messages…"}
        </button>
      )}
      {history}
      <InFlight thread={state} />
      {isWorking && <div class="working" role="img" aria-label="Working" />}
      {view?.approvals.map((approval) => (
        <ApprovalCard key={approval.id} approval={approval} />
      ))}
      {view?.blocked.map(({ id, kind, reason }) => (
        <p key={id} class="failure">
          {sentence(`the task ${kind} is blocked: ${reason}`)}
        </p>
      ))}
      {lacksAnswer && (
        <button class="button centred" onClick={() => session.send({ rewind_to: view!.last_seq })}>
          <RefreshCw /> {last.kind === "error" ? "Try again" : "Get an answer"}
        </button>
      )}
      <Waiting state={state} />
    </Scroller>
  );
}

function ForkPoint({ parent }: { parent: Parent }) {
  const { directory } = useAccount();
  const isKnown = directory.byId.value.has(parent.id);
  return (
    <p class="divider">
      <GitBranch />
      <span class="clipped">
        Forked{" "}
        {isKnown ? (
          <>
            from <a href={linkTo(parent.id)}>{directory.titleOf(parent.id)}</a>
          </>
        ) : (
          "here"
        )}
      </span>
    </p>
  );
}

/** Input that is not in the history yet. */
function Waiting({ state }: { state: LiveState }) {
  if (hasEnded(state)) return null;
  const queued = state.view?.submissions.filter(({ status }) => status === "queued") ?? [];
  const sending = state.connection === "reconnecting" ? "Will be sent when connected" : "Sending…";
  const item = (id: string, content: Input["content"] | Block[], note: string) => (
    <div key={id} class="message user waiting">
      <Bubble content={content} />
      <small>{note}</small>
    </div>
  );
  return (
    <>
      {queued.map(({ id, content }) => item(id, content, "Queued"))}
      {state.unsent.map(({ request_id, content }) => item(request_id, content, sending))}
    </>
  );
}
