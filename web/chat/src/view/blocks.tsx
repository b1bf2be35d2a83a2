// What is inside a message: text, reasoning, tool calls and the sub-agents under them.

import { type Block, type Entry, textOf, type Thread, type ToolCall } from "@everturn/client";
import { useComputed } from "@preact/signals";
import { Ban, Bot, Brain, Check, CircleAlert, Hand, LoaderCircle, Minus, Wrench } from "lucide-preact";
import { useEffect, useMemo } from "preact/hooks";
import { imagesOf } from "../model/draft.ts";
import { sentence, snippet } from "../model/format.ts";
import { type CallOutcome, type Row, rowsOf } from "../model/rows.ts";
import { useAccount, useSession } from "./context.ts";
import { Markdown } from "./markdown.tsx";
import { Arguments, Fold, Picture } from "./parts.tsx";

const CALL_STATES = {
  running: LoaderCircle,
  "needs approval": Hand,
  done: Check,
  failed: CircleAlert,
  denied: Ban,
  "not run": Minus,
};

/** What a person wrote, exactly as they wrote it. */
export function Bubble({ content }: { content?: string | readonly Block[] }) {
  const text = textOf(content);
  return (
    <>
      <Pictures content={content} />
      {text && <div class="bubble">{text}</div>}
    </>
  );
}

function Pictures({ content }: { content?: string | readonly Block[] }) {
  const images = imagesOf(content);
  if (images.length === 0) return null;
  return (
    <div class="pictures">
      {images.map((image, index) => (
        <Picture key={index} image={image} />
      ))}
    </div>
  );
}

/** `child` is the sub-agent whose row it is, if it is not the conversation's own. */
export function Answer({ row: { entry, calls }, child }: { row: Row; child?: number }) {
  const ending = endingOf(entry);
  return (
    <>
      {entry.content.map((block, index) => {
        if (block.type === "text") return <Markdown key={index} text={block.text} />;
        if (block.type === "thinking") return block.text && <Thinking key={index} text={block.text} />;
        if (block.type === "image") return <Picture key={index} image={block} />;
        return <Call key={index} call={block} outcome={calls.get(block.id)!} entry={entry} of={child} />;
      })}
      {ending && <small class="ending">{ending}</small>}
    </>
  );
}

function endingOf({ aborted, stopped, stop }: Entry): string | undefined {
  if (aborted) return stopped ? "Stopped" : "Cut off";
  if (stop === "length") return "Cut off at the length limit";
  if (stop === "refusal") return "The model declined to go on";
}

export function InFlight({ thread: { text, thinking } }: { thread: Thread }) {
  if (!text && !thinking) return null;
  return (
    <div class="message assistant streaming" aria-busy="true">
      {thinking && <Thinking text={thinking} isLive={!text} />}
      {text && <Markdown text={text} />}
    </div>
  );
}

function Thinking({ text, isLive = false }: { text: string; isLive?: boolean }) {
  const summary = (
    <>
      <Brain />
      <span class={isLive ? "pulsing" : ""}>{isLive ? "Thinking…" : "Thinking"}</span>
    </>
  );
  return (
    <Fold class="thinking" summary={summary}>
      <Markdown text={text} />
    </Fold>
  );
}

interface CallProps {
  call: ToolCall;
  outcome: CallOutcome;
  entry: Entry;
  of?: number;
}

function Call({ call, outcome: { result, child }, entry, of }: CallProps) {
  const { state } = useSession();
  const awaited = useComputed(() => {
    const { view } = state.value;
    if (view?.approvals.some(({ call_id }) => call_id === call.id)) return "needs approval";
    return view?.status === "idle" && of === undefined ? "not run" : "running";
  });
  const decision = result?.decision;
  const ending = decision?.approved === false ? "denied" : result?.is_error ? "failed" : "done";
  const status = result ? ending : entry.aborted ? "not run" : awaited.value;
  const Status = CALL_STATES[status];
  const gist = Object.values(call.arguments).filter((value) => typeof value !== "object");
  const summary = (
    <>
      {child === undefined ? <Wrench /> : <Bot />}
      <code>{call.name}</code>
      <span class="clipped gist">{snippet(gist.join(" · "))}</span>
      <span class="call-status" data-status={status} role="img" aria-label={status} title={status}>
        <Status />
      </span>
    </>
  );
  return (
    <Fold class="call" summary={summary}>
      {child === undefined ? <Arguments values={call.arguments} /> : <SubAgent child={child} />}
      {call.malformed && <p class="failure">{sentence(call.malformed)}</p>}
      {decision?.by && (
        <p class="muted">
          {decision.approved ? "Approved" : "Denied"} by {decision.by}
        </p>
      )}
      {!result && <LiveOutput id={call.id} of={of} />}
      {result && (child === undefined || result.is_error) && <Output text={textOf(result.content)} />}
      <Pictures content={result?.content} />
    </Fold>
  );
}

function LiveOutput({ id, of }: { id: string; of?: number }) {
  const state = useSession().state.value;
  return <Output text={(of === undefined ? state : state.children.get(of))?.toolOutput.get(id) ?? ""} />;
}

function Output({ text }: { text: string }) {
  if (!text) return null;
  return (
    <pre class="output" tabIndex={0}>
      {text}
    </pre>
  );
}

function SubAgent({ child }: { child: number }) {
  const account = useAccount();
  const session = useSession();
  useEffect(() => void account.attempt(() => session.live.loadChild(child)), [child]);
  const thread = session.state.value.children.get(child);
  const isAnswering = !!(thread?.text || thread?.thinking);
  const history = useMemo(
    () =>
      rowsOf(thread?.entries ?? [], isAnswering).map((row) => (
        <div key={row.entry.seq} class={`message ${row.entry.kind === "user" ? "brief" : "assistant"}`}>
          {row.entry.kind === "user" && <Bubble content={row.entry.content} />}
          {row.entry.kind === "assistant" && <Answer row={row} child={child} />}
          {row.entry.error && <p class="failure">{sentence(row.entry.error.message)}</p>}
        </div>
      )),
    [thread?.entries, isAnswering],
  );
  return (
    <section class="sub-agent" aria-label="Sub-agent">
      {history}
      {thread && <InFlight thread={thread} />}
    </section>
  );
}
