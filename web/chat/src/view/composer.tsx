import type { Input } from "@everturn/client";
import { useSignal } from "@preact/signals";
import { ArrowUp, ImagePlus, Square, X } from "lucide-preact";
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { Draft } from "../model/draft.ts";
import { checkImages, dataUrl, readImage } from "../model/images.ts";
import { useAccount } from "./context.ts";
import { focusComposer } from "./layout.ts";
import { IconButton, isTouch, submits } from "./parts.tsx";

interface Props {
  draft: Draft;
  onSend(input: Input): void;
  /** Given while there is a run to stop. */
  onStop?(): void;
}

export function Composer({ draft, onSend, onStop }: Props) {
  const account = useAccount();
  const field = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const reading = useSignal(0);
  const canSend = !draft.isEmpty && reading.value === 0;

  useLayoutEffect(() => void (isTouch() || focusComposer()), []);
  useLayoutEffect(() => fitHeight(field.current!), [draft.text.value]);

  const send = (when_busy?: Input["when_busy"]) => {
    if (draft.isEmpty || reading.value > 0) return;
    onSend({ content: draft.take(), when_busy });
    if (!isTouch()) focusComposer();
  };

  const attach = async (files: File[]) => {
    reading.value++;
    for (const file of files) {
      await account.attempt(async () => {
        const image = await readImage(file);
        draft.images.value = checkImages([...draft.images.value, image]);
      });
    }
    reading.value--;
  };

  const receive = (event: Event, data: DataTransfer | null) => {
    if (!data?.files.length) return;
    event.preventDefault();
    void attach([...data.files]);
  };

  // A picture dropped anywhere is attached. The browser would otherwise leave the page to show it.
  useEffect(() => {
    const listening = new AbortController();
    const allow = (event: DragEvent) => event.dataTransfer?.types.includes("Files") && event.preventDefault();
    addEventListener("dragover", allow, { signal: listening.signal });
    addEventListener("drop", (event) => receive(event, event.dataTransfer), { signal: listening.signal });
    return () => listening.abort();
  }, [draft]);

  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key === "Escape" && !event.isComposing) onStop?.();
    if (!submits(event)) return;
    event.preventDefault();
    send(event.ctrlKey || event.metaKey ? "steer" : undefined);
  };

  return (
    <div class="composer">
      <Attachments draft={draft} />
      <textarea
        ref={field}
        rows={1}
        aria-label="Message"
        placeholder={onStop ? "Steer this run, or queue a follow-up" : "Write a message"}
        value={draft.text.value}
        onInput={(event) => (draft.text.value = event.currentTarget.value)}
        onKeyDown={onKeyDown}
        // Office programs copy a picture of the text along with the text.
        onPaste={(event) => event.clipboardData?.getData("text") || receive(event, event.clipboardData)}
      />
      <div class="controls">
        <IconButton icon={ImagePlus} label="Attach pictures" onClick={() => picker.current!.click()} />
        <input
          ref={picker}
          type="file"
          accept="image/*"
          multiple
          hidden
          onChange={({ currentTarget }) => {
            void attach([...currentTarget.files!]);
            currentTarget.value = "";
          }}
        />
        {onStop && canSend && (
          <>
            <button
              class="button"
              title="Join the run at its next step (Ctrl+Enter)"
              onClick={() => send("steer")}
            >
              Steer
            </button>
            <button class="button" title="Wait until the run ends (Enter)" onClick={() => send()}>
              Queue
            </button>
          </>
        )}
        {onStop ? (
          <IconButton key="stop" icon={Square} label="Stop" class="round stop" onClick={onStop} />
        ) : (
          <IconButton
            key="send"
            icon={ArrowUp}
            label="Send"
            class="round"
            disabled={!canSend}
            onClick={() => send()}
          />
        )}
      </div>
    </div>
  );
}

function Attachments({ draft: { images } }: { draft: Draft }) {
  if (images.value.length === 0) return null;
  return (
    <ul class="attachments">
      {images.value.map((image) => (
        <li key={image}>
          <img src={dataUrl(image)} alt="Picture to send" />
          <IconButton
            icon={X}
            label="Remove picture"
            onClick={() => (images.value = images.value.filter((other) => other !== image))}
          />
        </li>
      ))}
    </ul>
  );
}

export function fitHeight(field: HTMLTextAreaElement): void {
  // Holding the parent's height meanwhile keeps the thread above from jumping.
  const parent = field.parentElement!;
  parent.style.minHeight = `${parent.offsetHeight}px`;
  field.style.height = "auto";
  field.style.height = `${field.scrollHeight}px`;
  parent.style.minHeight = "";
}
