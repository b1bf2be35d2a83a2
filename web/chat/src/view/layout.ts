// Which side panels are open. On a narrow screen they cover the thread, so they start closed there.

import { signal } from "@preact/signals";

const hasRoomForList = matchMedia("(min-width: 800px)");
const hasRoomForDetails = matchMedia("(min-width: 1200px)");

export const showsList = signal(hasRoomForList.matches);
export const showsDetails = signal(false);

hasRoomForList.addEventListener("change", () => (showsList.value = hasRoomForList.matches));

/** Closes the panels that cover the thread, and returns whether there were any. */
export function uncover(): boolean {
  const covering = [!hasRoomForList.matches && showsList, !hasRoomForDetails.matches && showsDetails];
  const open = covering.filter((panel) => panel !== false).filter((panel) => panel.value);
  for (const panel of open) panel.value = false;
  return open.length > 0;
}

export function focusComposer(): void {
  document.querySelector<HTMLElement>(".composer textarea")?.focus();
}
