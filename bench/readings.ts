// Readings of the workerd process, and how they are printed. Linux only.

import { readdirSync, readFileSync } from "node:fs";
import { availableParallelism, cpus } from "node:os";
import type { Workerd } from "../tests/support/workerd.ts";

/** Of all its threads, in milliseconds. */
export function cpu({ pid }: Workerd): number {
  const nanoseconds = (thread: string) =>
    Number(readFileSync(`/proc/${pid}/task/${thread}/schedstat`, "utf8").split(" ")[0]);
  return readdirSync(`/proc/${pid}/task`).reduce((sum, thread) => sum + nanoseconds(thread), 0) / 1e6;
}

/** Resident memory, in MiB. */
export function memory({ pid }: Workerd): number {
  return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${pid}/status`, "utf8"))![1]) / 1024;
}

export function percentile(values: number[], share: number): number {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * share))];
}

export const format = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }).format;

/** In Markdown, under the machine's description. The first column holds labels. */
export function printTable(heading: string[], rows: string[][]): void {
  console.log(`\n${availableParallelism()} cores of ${cpus()[0].model}\n`);
  const rule = heading.map((_, column) => (column ? "---:" : "---"));
  for (const cells of [heading, rule, ...rows]) console.log(`| ${cells.join(" | ")} |`);
}
