// What Cloudflare charges for Durable Objects on the paid plan, past its monthly allowances.

import type { Workerd } from "../../tests/support/workerd.ts";

const USD_PER_MILLION = { rowsWritten: 1, rowsRead: 0.001, requests: 0.15 };
/** $12.50 for a million GB-seconds, and an object always counts as 128 MB. */
const USD_PER_MILLION_SECONDS = 12.5 * 0.128;

type Billed = typeof USD_PER_MILLION;

/** What these objects have done since they were last read. Each change of an alarm is a row. */
export async function billed(worker: Workerd, names: string[], binding?: string): Promise<Billed> {
  const sum = { rowsWritten: 0, rowsRead: 0, requests: 0 };
  for (const name of names) {
    const { rowsWritten, setAlarm, deleteAlarm, rowsRead, requests } = await worker.meter(name, binding);
    sum.rowsWritten += rowsWritten + setAlarm + deleteAlarm;
    sum.rowsRead += rowsRead;
    sum.requests += requests;
  }
  return sum;
}

/** In US dollars for a million of the same. */
export function bill(parts: Billed[], awakeSeconds: number): number {
  const items = Object.entries(USD_PER_MILLION) as [keyof Billed, number][];
  const charges = parts.flatMap((part) => items.map(([item, price]) => part[item] * price));
  return charges.reduce((sum, charge) => sum + charge, awakeSeconds * USD_PER_MILLION_SECONDS);
}
