// The address bar: `#c=ID` is the open conversation, and `#token=...` signs in.

import { signal } from "@preact/signals";

/** `null` is a new chat. */
export const openId = signal<string | null>(null);

export function linkTo(id: string | null): string {
  return id === null ? "#" : `#${new URLSearchParams({ c: id })}`;
}

export function go(id: string | null): void {
  if (id !== openId.value) history.pushState(null, "", id === null ? location.pathname : linkTo(id));
  openId.value = id;
}

/** Follows the address. A token in it is returned, and removed so that copying the link does not share it. */
export function readAddress(): string | null {
  const fields = new URLSearchParams(location.hash.slice(1));
  const id = fields.get("c") || null;
  history.replaceState(null, "", id === null ? location.pathname : linkTo(id));
  openId.value = id;
  return fields.get("token");
}
