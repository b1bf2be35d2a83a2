// npm run bench:storage

import { output } from "../../scripts/lib/run.ts";
import { build, builtWorker } from "../../scripts/lib/rust.ts";
import { Workerd } from "../../tests/support/workerd.ts";
import { format, printTable } from "../readings.ts";

type Timings = [workload: string, microseconds: number][];

const dir = builtWorker("everturn-test-storage", "release");
build(["--package", "everturn-test-storage", "--out-dir", dir]);
const results: Record<string, Timings> = JSON.parse(
  output("cargo", ["run", "--release", "--package", "everturn-bench-storage"]),
);

await using worker = await Workerd.start({ build: dir, objects: { STORES: "Store" } });
const response = await worker.fetch("/bench", { method: "POST", body: JSON.stringify([{ op: "bench" }]) });
const [timings] = (await response.json()) as unknown[];
if (!Array.isArray(timings)) throw new Error(JSON.stringify(timings));
results["Durable Object"] = timings;

const columns = Object.values(results);
printTable(
  ["Microseconds to", ...Object.keys(results)],
  columns[0].map(([workload], row) => [workload, ...columns.map((column) => format(column[row][1]))]),
);
