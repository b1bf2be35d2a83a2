import type { Input, LiveState } from "@everturn/client";
import { useComputed } from "@preact/signals";
import { PanelLeft, PanelRight } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { useEffect } from "preact/hooks";
import { cost, modelName } from "../model/format.ts";
import { describe } from "../model/notice.ts";
import { go } from "../model/route.ts";
import { hasEnded } from "../model/sessions.ts";
import { Composer } from "./composer.tsx";
import { useAccount, useSession } from "./context.ts";
import { Details } from "./details.tsx";
import { showsDetails, showsList } from "./layout.ts";
import { IconButton, Logo } from "./parts.tsx";
import { Thread } from "./thread.tsx";
import { Todos } from "./todos.tsx";

export function NewChatPage() {
  const account = useAccount();
  const start = (input: Input) => {
    const id = account.newId();
    account.sessions.open(id)!.send(input);
    go(id);
  };
  return (
    <main class="page new">
      <Header title="" />
      <div class="welcome">
        <Logo />
        <h1>{account.may.create ? "What shall we work on?" : "Choose a conversation"}</h1>
      </div>
      <div class="dock">
        {account.may.create && <Composer draft={account.sessions.draftOf(null)} onSend={start} />}
      </div>
    </main>
  );
}

export function ConversationPage() {
  const { directory, may } = useAccount();
  const session = useSession();
  // These change far less often than the text in flight does.
  const view = useComputed(() => session.state.value.view).value;
  const problem = useComputed(() => problemOf(session.state.value)).value;
  const isOver = useComputed(() => hasEnded(session.state.value)).value;
  const isBusy = !!view && view.status !== "idle";
  return (
    <>
      <main class="page">
        <Header title={view ? directory.titleOf(view.id) : ""}>
          {view && !isOver && (
            <button
              class="button quiet summary"
              aria-label="Details"
              aria-expanded={showsDetails.value}
              onClick={() => (showsDetails.value = !showsDetails.value)}
            >
              <span class="model">{modelName(view.model ?? "")}</span>
              <span>{cost(view.usage)}</span>
              <PanelRight />
            </button>
          )}
        </Header>
        <Thread />
        <div class="dock">
          <div role="status">{problem && <p class="banner">{problem}</p>}</div>
          <Todos document={view?.documents.todos} />
          {may.write && !(isOver && session.draft.isEmpty) && (
            <Composer
              draft={session.draft}
              onSend={(input) => session.send(input)}
              onStop={isBusy && !isOver ? () => void session.stop() : undefined}
            />
          )}
        </div>
      </main>
      {view && !isOver && showsDetails.value && <Details view={view} />}
    </>
  );
}

function problemOf({ connection, error, view }: LiveState): string | undefined {
  if (error) return describe(error);
  if (connection === "reconnecting") return "Reconnecting… You can keep writing.";
  if (connection === "missing") return "This conversation has no messages yet.";
  if (connection === "deleted") return "This conversation was deleted.";
  if (view?.status === "paused") return "Paused. Messages wait until it is resumed.";
}

function Header({ title, children }: { title: string; children?: ComponentChildren }) {
  const { me } = useAccount();
  useEffect(() => void (document.title = title ? `${title} · Everturn` : "Everturn"), [title]);
  return (
    <header class="top">
      {me.conversation === null && !showsList.value && (
        <IconButton icon={PanelLeft} label="Show conversations" onClick={() => (showsList.value = true)} />
      )}
      {title && <h1 class="clipped">{title}</h1>}
      {children}
    </header>
  );
}
