// Waiting for things to happen. Deadlines only turn a hang into a failure, so they are generous.

import { EventEmitter, once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";

export const PATIENCE_MS = 90_000;

/** Polls until the condition gives something truthy, and returns that. */
export async function until<T>(condition: () => T | Promise<T>): Promise<NonNullable<T>> {
  const deadline = Date.now() + PATIENCE_MS;
  for (let pause = 10; Date.now() < deadline; pause = Math.min(pause * 1.5, 200)) {
    const value = await condition();
    if (value) return value;
    await sleep(pause);
  }
  throw new Error(`This never held: ${condition}`);
}

/** A promise that the test resolves, to hold a mock's reply back until then. */
export function gate(): Promise<void> & { open(): void } {
  const { promise, resolve } = Promise.withResolvers<void>();
  return Object.assign(promise, { open: resolve });
}

/** For a mock that must not answer. */
export const never = (): Promise<never> => new Promise(() => {});

/** Things that arrive one by one, and a reader's place among them. */
export class Feed<T> {
  readonly all: T[] = [];
  #read = 0;
  #hasEnded = false;
  readonly #changes = new EventEmitter().setMaxListeners(0);

  push(item: T): void {
    this.all.push(item);
    this.#changes.emit("change");
  }

  end(): void {
    this.#hasEnded = true;
    this.#changes.emit("change");
  }

  /** The first match after the one last returned, whether or not it has arrived yet. */
  async next(matches: (item: T) => unknown = () => true): Promise<T> {
    await this.#wait(`a match for ${matches}`, () => this.all.slice(this.#read).some(matches));
    this.#read += this.all.slice(this.#read).findIndex(matches) + 1;
    return this.all[this.#read - 1];
  }

  ended(): Promise<void> {
    return this.#wait("the end", () => this.#hasEnded);
  }

  async #wait(what: string, holds: () => boolean): Promise<void> {
    const signal = AbortSignal.timeout(PATIENCE_MS);
    while (!holds()) {
      if (this.#hasEnded || signal.aborted) {
        throw new Error(`Waited in vain for ${what}. The last were ${JSON.stringify(this.all.slice(-5))}`);
      }
      await once(this.#changes, "change", { signal }).catch(() => {});
    }
  }
}
