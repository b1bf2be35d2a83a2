// Times one feature at two sizes, on the release build, and prints all rows at the end.

import { after } from "node:test";
import { build as buildWorker, builtWorker } from "../../scripts/lib/rust.ts";
import type { Workerd } from "../../tests/support/workerd.ts";
import { cpu, format, percentile, printTable } from "../readings.ts";

export const build = builtWorker("everturn-app", "release");
buildWorker(["--out-dir", build]);

const WARM_UPS = 3;
const REPEATS = 7;
const rows: string[][] = [];
after(() => printTable(["Milliseconds: elapsed (CPU)", "Small", "Large"], rows));

export type Action = () => Promise<unknown>;

/** `prepare` is not timed, and runs once for each size. */
export async function time(
  label: string,
  worker: Workerd,
  sizes: [number, number],
  prepare: (size: number) => Action | Promise<Action>,
): Promise<void> {
  const cells = [];
  for (const size of sizes) {
    const action = await prepare(size);
    const [elapsed, used]: number[][] = [[], []];
    for (let index = 0; index < WARM_UPS + REPEATS; index++) {
      const [before, began] = [cpu(worker), performance.now()];
      await action();
      elapsed.push(performance.now() - began);
      used.push(cpu(worker) - before);
    }
    const median = (samples: number[]) => format(percentile(samples.slice(WARM_UPS), 0.5));
    cells.push(`${median(elapsed)} (${median(used)})`);
  }
  rows.push([label, ...cells]);
}
