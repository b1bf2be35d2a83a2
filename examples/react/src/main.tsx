import { useChat } from "@ai-sdk/react";
import { getToolName, isToolUIPart, type UIMessage } from "ai";
import { useState } from "react";
import { createRoot } from "react-dom/client";
import { chat, load, stop } from "./chat.ts";

function Part({ part, isLocked }: { part: UIMessage["parts"][number]; isLocked: boolean }) {
  if (part.type === "text") return <p>{part.text}</p>;
  if (part.type === "reasoning") return <details>{part.text}</details>;
  if (!isToolUIPart(part)) return null;
  const decide = (approved: boolean) => chat.addToolApprovalResponse({ id: part.approval!.id, approved });
  return (
    <div>
      <code>
        {getToolName(part)} {JSON.stringify(part.input)}: {part.state}
      </code>{" "}
      {part.state === "approval-requested" && (
        <>
          <button disabled={isLocked} onClick={() => decide(true)}>
            Approve
          </button>
          <button disabled={isLocked} onClick={() => decide(false)}>
            Deny
          </button>
        </>
      )}
    </div>
  );
}

function App({ isLoading }: { isLoading: boolean }) {
  const { messages, status, error, sendMessage, regenerate } = useChat({ chat });
  const [stopFailure, setStopFailure] = useState<Error>();
  const isBusy = status === "submitted" || status === "streaming";
  const failure = error ?? (isBusy ? stopFailure : undefined);
  // Resuming replays the last answer, which would undo a button pressed before it.
  const isLocked = isLoading || isBusy;
  return (
    <>
      {messages.map(({ id, role, parts }) => (
        <article key={id} className={role}>
          {parts.map((part, index) => (
            <Part key={index} part={part} isLocked={isLocked} />
          ))}
        </article>
      ))}
      {failure && <p role="alert">{failure.message}</p>}
      <form action={(form) => void sendMessage({ text: String(form.get("text")) })}>
        <input name="text" aria-label="Message" required autoComplete="off" />
        <button disabled={isLocked}>Send</button>
        <button
          type="button"
          disabled={!isBusy}
          onClick={() => stop().then(() => setStopFailure(undefined), setStopFailure)}
        >
          Stop
        </button>
        <button type="button" disabled={isLocked || messages.length === 0} onClick={() => regenerate()}>
          Regenerate
        </button>
      </form>
    </>
  );
}

const root = createRoot(document.querySelector("main")!);
load(() => root.render(<App isLoading />)).then(
  () => root.render(<App isLoading={false} />),
  (error) => root.render(<p role="alert">{error.message}</p>),
);
