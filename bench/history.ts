// Long histories, made through the API.

import { once } from "node:events";
import type { Conversation } from "../tests/support/index.ts";

const BATCH = 500;
const WORDS = "order refund parcel invoice delay 订单 退款 adresse größe ticket".split(" ");

/** Text that differs with the seed, in several scripts. */
export function prose(characters: number, seed = 0): string {
  let text = "";
  for (let word = seed; text.length < characters; word++)
    text += `${WORDS[(word * 7) % WORDS.length]}${word % 97}${word % 13 ? " " : '.\n"'}`;
  return text;
}

/** Appends messages of 200 characters, which start no run. */
export async function fill(chat: Conversation, count: number): Promise<void> {
  for (let done = 0; done < count; done += BATCH) {
    const watcher = await chat.socket();
    const size = Math.min(BATCH, count - done);
    for (let index = 0; index < size; index++)
      watcher.send({ type: "submit", append_only: true, content: prose(200, done + index) });
    for (let index = 0; index < size; index++) await watcher.nextOf("accepted");
    watcher.close();
    await once(watcher.socket, "close");
  }
}
