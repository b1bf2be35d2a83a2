import type { SettingsPatch, View } from "@everturn/client";
import { useSignal } from "@preact/signals";
import { Archive, Pause, Play, Trash2, X } from "lucide-preact";
import { cost, count, dollars, modelName } from "../model/format.ts";
import { go } from "../model/route.ts";
import { AccountBar } from "./account-bar.tsx";
import { useAccount, useSession } from "./context.ts";
import { showsDetails } from "./layout.ts";
import { IconButton } from "./parts.tsx";
import { Tasks } from "./tasks.tsx";

const THINKING = ["off", "minimal", "low", "medium", "high", "xhigh", "max"];

export function Details({ view }: { view: View }) {
  const { me, may } = useAccount();
  return (
    <aside class="details" aria-label="Details">
      <header>
        <h2>Details</h2>
        <IconButton icon={X} label="Close details" onClick={() => (showsDetails.value = false)} />
      </header>
      <div class="sections">
        <Costs view={view} />
        <Tasks view={view} />
        {may.write && <Settings view={view} />}
      </div>
      {me.conversation !== null && <AccountBar />}
    </aside>
  );
}

function Costs({ view }: { view: View }) {
  const models = Object.entries(view.usage_by_model);
  return (
    <section aria-label="Cost">
      <h3>Cost</h3>
      <p class="total">
        {cost(view.usage)}
        {view.max_cost_usd !== undefined && <small> of {dollars(view.max_cost_usd)}</small>}
      </p>
      <ul class="costs">
        {models.map(([model, usage]) => (
          <li key={model}>
            <span class="clipped" title={model}>
              {modelName(model)}
            </span>
            <span>{cost(usage)}</span>
            <small>
              {count(usage.input_tokens)} in ({count(usage.cache_read_tokens)} cached) ·{" "}
              {count(usage.output_tokens)} out
            </small>
          </li>
        ))}
      </ul>
    </section>
  );
}

function Settings({ view }: { view: View }) {
  const account = useAccount();
  const { api } = useSession();
  const { may, directory } = account;
  const isConfirming = useSignal(false);
  const set = (patch: SettingsPatch) => account.attempt(() => api.configure(patch));
  const isPaused = view.status === "paused";
  const remove = () =>
    account.attempt(async () => {
      await api.delete();
      directory.forget(view.id);
      go(null);
    });
  return (
    <section class="settings" aria-label="Settings">
      <h3>Settings</h3>
      <Field
        label="Title"
        value={view.title}
        hint={directory.titleOf(view.id)}
        onSave={(title) => set({ title })}
      />
      {may.manage && (
        <>
          <Field label="Model" value={view.model} hint="provider:model" onSave={(model) => set({ model })} />
          <label>
            Thinking
            <select
              value={view.thinking ?? ""}
              onChange={(event) => set({ thinking: event.currentTarget.value || null })}
            >
              <option value="">default</option>
              {THINKING.map((level) => (
                <option key={level}>{level}</option>
              ))}
            </select>
          </label>
          <div class="controls">
            <button
              class="button"
              onClick={() => account.attempt(() => (isPaused ? api.resume() : api.pause()))}
            >
              {isPaused ? <Play /> : <Pause />} {isPaused ? "Resume" : "Pause"}
            </button>
            <button class="button" onClick={() => account.attempt(() => api.compact())}>
              <Archive /> Compact
            </button>
          </div>
        </>
      )}
      {may.create && (
        <button
          class="button danger"
          onClick={() => (isConfirming.value ? remove() : (isConfirming.value = true))}
          onBlur={() => (isConfirming.value = false)}
        >
          <Trash2 /> {isConfirming.value ? "Delete for good?" : "Delete conversation"}
        </button>
      )}
    </section>
  );
}

interface FieldProps {
  label: string;
  value: string | undefined;
  hint: string;
  /** `null` unsets it. */
  onSave(value: string | null): Promise<void>;
}

function Field({ label, value = "", hint, onSave }: FieldProps) {
  const edited = useSignal<string | null>(null);
  const save = async () => {
    if (edited.value !== null) await onSave(edited.value.trim() || null);
    edited.value = null;
  };
  return (
    <label>
      {label}
      <input
        value={edited.value ?? value}
        placeholder={hint}
        spellcheck={false}
        onInput={(event) => (edited.value = event.currentTarget.value)}
        onChange={save}
      />
    </label>
  );
}
