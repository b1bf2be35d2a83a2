// npm run bench -- [--systems everturn,pi,cloudflare] [--only plain,tool,...] [--repeats 3] [--check]

import { existsSync } from "node:fs";
import { parseArgs } from "node:util";
import { fail, run } from "../../scripts/lib/run.ts";
import { format, percentile, printTable } from "../readings.ts";
import { MODEL_URL } from "./rig.ts";
import { type Figures, scenarios } from "./scenarios.ts";
import { cloudflare, everturn, PEERS, pi, type System } from "./systems.ts";

const SYSTEMS: Record<string, System> = { everturn, pi, cloudflare };
const { values } = parseArgs({
  options: {
    systems: { type: "string", default: Object.keys(SYSTEMS).join() },
    only: { type: "string", default: Object.keys(scenarios).join() },
    repeats: { type: "string", default: "3" },
    check: { type: "boolean" },
  },
});

function choose<T>(names: string, from: Record<string, T>): [string, T][] {
  return names
    .split(",")
    .map((name) => [name, from[name] ?? fail(`Choose from: ${Object.keys(from).join()}`)]);
}

if (!existsSync(`${PEERS}/node_modules`))
  run("npm", ["ci", "--prefix", PEERS, "--legacy-peer-deps", "--loglevel=error"]);
if (values.check) {
  run("tsc", ["--project", PEERS]);
  process.exit();
}

const contenders = choose(values.systems, SYSTEMS).map(([, system]) => ({
  system,
  options: system.prepare(MODEL_URL),
  runs: [] as Figures[],
}));
for (const [name, scenario] of choose(values.only, scenarios)) {
  // Rows are exact, and a peer takes a minute to resume.
  const repeats = name === "rows" || name === "kill" ? 1 : Number(values.repeats);
  // The systems alternate, so that the machine's drift falls on all alike.
  for (let repeat = 0; repeat < repeats; repeat++) {
    for (const { system, options, runs } of contenders) {
      runs.push(await scenario(system, options));
      console.error(system.name, JSON.stringify(runs.at(-1)));
    }
  }
}

const table: string[][] = [];
for (const row of new Set(contenders.flatMap(({ runs }) => runs.flatMap(Object.keys)))) {
  const [ours, ...theirs] = contenders.map(({ runs }) =>
    percentile(
      runs.flatMap((figures) => figures[row] ?? []),
      0.5,
    ),
  );
  const compare = (figure?: number) =>
    figure ? `${format(figure)} (${(figure / ours).toFixed(1)}×)` : String(figure ?? "");
  table.push([row, format(ours), ...theirs.map(compare)]);
}
printTable(["", ...contenders.map(({ system }) => system.name)], table);
process.exit();
