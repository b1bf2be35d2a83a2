// Small pieces that several views use.

import type { ImageBlock } from "@everturn/client";
import { useSignal } from "@preact/signals";
import { ChevronRight, type LucideIcon } from "lucide-preact";
import type { ComponentChildren } from "preact";
import { dataUrl } from "../model/images.ts";
import { notice } from "../model/notice.ts";

export function Logo() {
  return (
    <svg class="logo" viewBox="0 0 32 32" aria-hidden="true">
      <rect width="32" height="32" rx="9" />
      <path d="M9 16h14a7 7 0 1 0-2 5" />
    </svg>
  );
}

interface IconButtonProps {
  icon: LucideIcon;
  label: string;
  class?: string;
  disabled?: boolean;
  "aria-expanded"?: boolean;
  onClick(): void;
}

export function IconButton({ icon: Icon, label, class: extra = "", ...rest }: IconButtonProps) {
  return (
    <button type="button" class={`icon-button ${extra}`} aria-label={label} title={label} {...rest}>
      <Icon />
    </button>
  );
}

interface FoldProps {
  class: string;
  summary: ComponentChildren;
  children: ComponentChildren;
}

/** Its content is not rendered until it is opened. */
export function Fold({ class: kind, summary, children }: FoldProps) {
  const isOpen = useSignal(false);
  return (
    <details class={`fold ${kind}`} onToggle={(event) => (isOpen.value = event.currentTarget.open)}>
      <summary>
        {summary}
        <ChevronRight class="chevron" />
      </summary>
      {isOpen.value && <div class="fold-body">{children}</div>}
    </details>
  );
}

export function Picture({ image }: { image: ImageBlock }) {
  const isLarge = useSignal(false);
  return (
    <button
      type="button"
      class="picture"
      aria-pressed={isLarge.value}
      onClick={() => (isLarge.value = !isLarge.value)}
    >
      <img src={dataUrl(image)} alt="Attached picture" />
    </button>
  );
}

/** Every argument in full, with text as text, since escaped JSON is hard to read. */
export function Arguments({ values }: { values: Record<string, unknown> }) {
  const fields = Object.entries(values);
  if (fields.length === 0) return <p class="muted">No arguments</p>;
  return (
    <dl class="arguments">
      {fields.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{typeof value === "string" ? value : JSON.stringify(value, null, 2)}</dd>
        </div>
      ))}
    </dl>
  );
}

/** Resolves to whether it was copied. */
export async function copy(text: string): Promise<boolean> {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    notice.value = "The browser does not allow copying here.";
    return false;
  }
}

/** Whether a key press is an Enter that should submit. Touch keyboards have no other key for a new line. */
export function submits(event: KeyboardEvent): boolean {
  const isPlain = event.key === "Enter" && !event.shiftKey && !event.isComposing;
  return isPlain && (event.ctrlKey || event.metaKey || !isTouch());
}

export const isTouch = (): boolean => matchMedia("(pointer: coarse)").matches;
