import { X } from "lucide-preact";
import { useEffect, useMemo } from "preact/hooks";
import type { Account } from "../model/account.ts";
import { notice } from "../model/notice.ts";
import { go, openId } from "../model/route.ts";
import { AccountContext, SessionContext } from "./context.ts";
import { ConversationPage, NewChatPage } from "./conversation.tsx";
import { focusComposer, showsDetails, showsList, uncover } from "./layout.ts";
import { IconButton } from "./parts.tsx";
import { Sidebar } from "./sidebar.tsx";

const LIST_REFRESH_MS = 5000;
const NOTICE_MS = 10_000;

export function App({ account }: { account: Account }) {
  const id = account.me.conversation ?? openId.value;
  const session = useMemo(() => account.sessions.open(id), [id]);
  const hasList = account.me.conversation === null;

  useEffect(() => void uncover(), [id]);
  useEffect(() => {
    const listening = new AbortController();
    const options = { signal: listening.signal };
    const refresh = () => hasList && !document.hidden && void account.directory.refresh();
    const wake = () => (account.sessions.retryNow(), refresh());
    const timer = setInterval(refresh, LIST_REFRESH_MS);
    refresh();
    addEventListener("online", wake, options);
    addEventListener("visibilitychange", wake, options);
    addEventListener("keydown", (event) => shortcut(event, account), options);
    addEventListener(
      "beforeunload",
      (event) => account.sessions.hasUnsaved && event.preventDefault(),
      options,
    );
    return () => (listening.abort(), clearInterval(timer));
  }, []);

  return (
    <AccountContext.Provider value={account}>
      <div class="app" data-list={hasList && showsList.value} data-details={!!session && showsDetails.value}>
        {hasList && showsList.value && <Sidebar />}
        {session ? (
          <SessionContext.Provider key={id} value={session}>
            <ConversationPage />
          </SessionContext.Provider>
        ) : (
          <NewChatPage />
        )}
        <div class="scrim" onClick={uncover} />
        <Notice />
      </div>
    </AccountContext.Provider>
  );
}

function Notice() {
  const dismiss = () => (notice.value = "");
  useEffect(() => {
    const timer = setTimeout(dismiss, NOTICE_MS);
    return () => clearTimeout(timer);
  }, [notice.value]);
  if (!notice.value) return null;
  return (
    <div class="notice" role="alert">
      <span>{notice}</span>
      <IconButton icon={X} label="Dismiss" onClick={dismiss} />
    </div>
  );
}

function shortcut(event: KeyboardEvent, account: Account): void {
  const { key, altKey, shiftKey, target } = event;
  const hasCommand = event.ctrlKey || event.metaKey;
  const isTyping = target instanceof HTMLInputElement || target instanceof HTMLTextAreaElement;
  if (key === "Escape") uncover();
  else if (key === "/" && !isTyping && !hasCommand) focusComposer();
  else if (key.toLowerCase() === "o" && hasCommand && shiftKey && account.may.create) go(null);
  else if (altKey && (key === "ArrowUp" || key === "ArrowDown")) step(account, key === "ArrowUp" ? -1 : 1);
  else return;
  event.preventDefault();
}

function step({ directory }: Account, by: number): void {
  const ids = directory.inOrder();
  const next = ids[ids.indexOf(openId.value ?? "") + by];
  if (next) go(next);
}
