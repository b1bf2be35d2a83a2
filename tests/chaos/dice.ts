import { hash } from "node:crypto";

/** Seeded choices. Each depends on what it is for, and not on the order in which they are made. */
export class Dice {
  readonly #name: string;
  #rolls = 0;

  constructor(name: string | number) {
    this.#name = String(name);
  }

  for(purpose: string): Dice {
    return new Dice(`${this.#name} ${purpose}`);
  }

  below(end: number): number {
    return hash("sha256", `${this.#name} ${this.#rolls++}`, "buffer").readUInt32BE() % end;
  }

  percent(chance: number): boolean {
    return this.below(100) < chance;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }
}
