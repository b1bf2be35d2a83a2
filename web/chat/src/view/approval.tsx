import type { Approval } from "@everturn/client";
import { useSignal } from "@preact/signals";
import { Hand } from "lucide-preact";
import { time } from "../model/format.ts";
import { useAccount, useSession } from "./context.ts";
import { Arguments } from "./parts.tsx";

export function ApprovalCard({ approval }: { approval: Approval }) {
  const account = useAccount();
  const session = useSession();
  const reason = useSignal("");
  const isDeciding = useSignal(false);

  const decide = async (approved: boolean) => {
    isDeciding.value = true;
    const answer = { approved, reason: (!approved && reason.value.trim()) || undefined };
    await account.attempt(() => session.api.decide(approval.id, answer));
    isDeciding.value = false;
  };

  return (
    <section class="approval" aria-label={`Approval for ${approval.tool}`}>
      <header>
        <Hand />
        <strong>
          <code>{approval.tool}</code> needs approval
        </strong>
        {approval.expires_at && <small>until {time(approval.expires_at)}</small>}
      </header>
      <Arguments values={approval.arguments} />
      {account.may.approve ? (
        <div class="controls">
          <input
            aria-label="Reason for denying"
            placeholder="Reason, if you deny"
            maxLength={1000}
            value={reason.value}
            onInput={(event) => (reason.value = event.currentTarget.value)}
          />
          <button class="button" disabled={isDeciding.value} onClick={() => decide(false)}>
            Deny
          </button>
          <button class="button primary" disabled={isDeciding.value} onClick={() => decide(true)}>
            Approve
          </button>
        </div>
      ) : (
        <small>Waiting for someone who may approve it.</small>
      )}
    </section>
  );
}
