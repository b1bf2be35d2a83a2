import { GitBranch, PanelLeft, SquarePen } from "lucide-preact";
import type { Branch } from "../model/directory.ts";
import { dollars, time } from "../model/format.ts";
import { linkTo, openId } from "../model/route.ts";
import { AccountBar } from "./account-bar.tsx";
import { useAccount } from "./context.ts";
import { showsList, uncover } from "./layout.ts";
import { IconButton, Logo } from "./parts.tsx";

export function Sidebar() {
  const account = useAccount();
  const { directory } = account;
  return (
    <nav class="sidebar" aria-label="Conversations">
      <header>
        <Logo />
        <strong>Everturn</strong>
        <IconButton icon={PanelLeft} label="Hide conversations" onClick={() => (showsList.value = false)} />
      </header>
      {account.may.create && (
        <a class="button new-chat" href={linkTo(null)} onClick={uncover}>
          <SquarePen /> New chat
        </a>
      )}
      <div class="list">
        <Branches branches={directory.tree.value} />
        {directory.next.value && (
          <button class="button quiet" onClick={() => account.attempt(() => directory.loadMore())}>
            Show older
          </button>
        )}
      </div>
      <AccountBar />
    </nav>
  );
}

function Branches({ branches }: { branches: Branch[] }) {
  if (branches.length === 0) return null;
  return (
    <ul>
      {branches.map(({ summary: { id, title, parent, status, updated_at, cost_usd }, forks }) => (
        <li key={id}>
          <a
            href={linkTo(id)}
            aria-current={id === openId.value ? "page" : undefined}
            title={`${time(updated_at)} · ${dollars(cost_usd)}`}
            onClick={uncover}
          >
            {parent && <GitBranch />}
            <span class="clipped">{title || "Untitled"}</span>
            {status !== "idle" && <span class="dot" data-status={status} role="img" aria-label={status} />}
          </a>
          <Branches branches={forks} />
        </li>
      ))}
    </ul>
  );
}
