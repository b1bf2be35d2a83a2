import { useChat } from "@ai-sdk/react";
import { getToolName, isToolUIPart, type UIMessage } from "ai";
import { useState } from "react";
import { createRoot } from "react-dom/client";
import { chat, load, stop } from "./chat.ts";

function Part({ part }: { part: UIMessage["parts"][number] }) {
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
          <button onClick={() => decide(true)}>Approve</button>
          <button onClick={() => decide(false)}>Deny</button>
        </>
      )}
    </div>
  );
}

function App() {
  const { messages, status, error, sendMessage, regenerate } = useChat({ chat });
  const [stopFailure, setStopFailure] = useState<Error>();
  const isBusy = status === "submitted" || status === "streaming";
  const failure = error ?? (isBusy ? stopFailure : undefined);
  return (
    <>
      {messages.map(({ id, role, parts }) => (
        <article key={id} className={role}>
          {parts.map((part, index) => (
            <Part key={index} part={part} />
          ))}
        </article>
      ))}
      {failure && <p role="alert">{failure.message}</p>}
      <form action={(form) => void sendMessage({ text: String(form.get("text")) })}>
        <input name="text" aria-label="Message" required autoComplete="off" />
        <button disabled={isBusy}>Send</button>
        <button
          type="button"
          disabled={!isBusy}
          onClick={() => stop().then(() => setStopFailure(undefined), setStopFailure)}
        >
          Stop
        </button>
        <button type="button" disabled={isBusy || messages.length === 0} onClick={() => regenerate()}>
          Regenerate
        </button>
      </form>
    </>
  );
}

const root = createRoot(document.querySelector("main")!);
load(() => root.render(<App />)).catch((error) => root.render(<p role="alert">{error.message}</p>));
