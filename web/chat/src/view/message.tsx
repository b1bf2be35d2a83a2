import { type Entry, textOf } from "@everturn/client";
import { useSignal } from "@preact/signals";
import { Archive, Check, Copy, GitBranch, Pencil, RefreshCw } from "lucide-preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { contentOf, imagesOf } from "../model/draft.ts";
import { cost, modelName, sentence, snippet, time } from "../model/format.ts";
import { go } from "../model/route.ts";
import type { Row } from "../model/rows.ts";
import { Answer, Bubble } from "./blocks.tsx";
import { fitHeight } from "./composer.tsx";
import { useAccount, useSession } from "./context.ts";
import { focusComposer } from "./layout.ts";
import { Markdown } from "./markdown.tsx";
import { copy, Fold, IconButton, submits } from "./parts.tsx";

interface Props {
  row: Row;
  /** Nothing is running, so the history may be rewound. */
  isIdle: boolean;
  /** No more of the model's messages follow it directly. */
  endsTurn: boolean;
}

export function Message({ row, isIdle, endsTurn }: Props) {
  const { entry } = row;
  const { me } = useAccount();
  const isEditing = useSignal(false);
  if (entry.kind === "error") return <p class="failure">{sentence(entry.error?.message ?? "it failed")}</p>;
  if (entry.kind === "compaction" || entry.kind === "reset") return <ContextChange entry={entry} />;
  if (entry.kind === "assistant") {
    return (
      <article class={`message assistant ${endsTurn ? "" : "interim"}`} aria-label="Assistant">
        <Answer row={row} />
        <Actions row={row} mayRewind={isIdle && endsTurn} />
      </article>
    );
  }
  const endEditing = () => ((isEditing.value = false), focusComposer());
  return (
    <article class="message user" aria-label={entry.author ?? "User"}>
      {entry.author && entry.author !== me.user && <small>{entry.author}</small>}
      {isEditing.value ? <Editor entry={entry} onEnd={endEditing} /> : <Bubble content={entry.content} />}
      {!isEditing.value && <Actions row={row} mayRewind={isIdle} onEdit={() => (isEditing.value = true)} />}
    </article>
  );
}

function ContextChange({ entry }: { entry: Entry }) {
  const label =
    entry.kind === "reset" ? "The model starts afresh from here" : "Earlier messages were summarised";
  const text = textOf(entry.content);
  if (!text) return <p class="divider">{label}</p>;
  return (
    <Fold class="thinking" summary={[<Archive key="icon" />, label]}>
      <Markdown text={text} />
    </Fold>
  );
}

function Actions({ row, mayRewind, onEdit }: { row: Row; mayRewind: boolean; onEdit?(): void }) {
  const account = useAccount();
  const session = useSession();
  const { entry, through, question } = row;
  const text = textOf(entry.content);
  const isCopied = useSignal(false);
  const isForking = useSignal(false);

  const copyText = async () => {
    isCopied.value = await copy(text);
    setTimeout(() => (isCopied.value = false), 1500);
  };
  const fork = async () => {
    isForking.value = true;
    // A fork inherits its parent's title, so it is named after the message instead.
    const title = snippet(text.replace(/[#*`]/g, "")) || "Fork";
    await account.attempt(async () =>
      go((await session.api.fork({ id: account.newId(), at: through, title })).id),
    );
    isForking.value = false;
  };

  const rewinds = mayRewind && account.may.write;
  const facts = [time(entry.at), entry.model && modelName(entry.model), entry.usage && cost(entry.usage)];
  return (
    <div class="actions">
      {text && <IconButton icon={isCopied.value ? Check : Copy} label="Copy" onClick={copyText} />}
      {rewinds && onEdit && <IconButton icon={Pencil} label="Edit" onClick={onEdit} />}
      {rewinds && !onEdit && question !== undefined && (
        <IconButton
          icon={RefreshCw}
          label="Regenerate"
          onClick={() => session.send({ rewind_to: question })}
        />
      )}
      {account.may.create && (
        <IconButton icon={GitBranch} label="Fork from here" disabled={isForking.value} onClick={fork} />
      )}
      <small class="clipped">{facts.filter(Boolean).join(" · ")}</small>
    </div>
  );
}

function Editor({ entry, onEnd }: { entry: Entry; onEnd(): void }) {
  const session = useSession();
  const text = useSignal(textOf(entry.content));
  const field = useRef<HTMLTextAreaElement>(null);
  const images = imagesOf(entry.content);
  const isEmpty = () => text.value.trim() === "" && images.length === 0;
  useLayoutEffect(() => field.current!.focus(), []);
  useLayoutEffect(() => fitHeight(field.current!), [text.value]);

  const save = () => {
    if (isEmpty()) return;
    session.send({ content: contentOf(text.value, images), rewind_to: entry.seq - 1 });
    onEnd();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape") onEnd();
    if (!submits(event)) return;
    event.preventDefault();
    save();
  };
  return (
    <div class="editor">
      <textarea
        ref={field}
        rows={1}
        aria-label="Edited message"
        value={text.value}
        onInput={(event) => (text.value = event.currentTarget.value)}
        onKeyDown={onKeyDown}
      />
      <div class="controls">
        <small>Replaces this message and all after it.</small>
        <button class="button" onClick={onEnd}>
          Cancel
        </button>
        <button class="button primary" disabled={isEmpty()} onClick={save}>
          Save
        </button>
      </div>
    </div>
  );
}
