// npm run bench:growth -- [history stream watchers children listing memory]

import { fail } from "../../scripts/lib/run.ts";
import { format, printTable } from "../readings.ts";
import { MODEL_URL } from "../turns/rig.ts";
import { everturn } from "../turns/systems.ts";
import { type Row, scenarios } from "./scenarios.ts";

const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(scenarios);
const options = everturn.prepare(MODEL_URL);
const rows: Row[] = [];
for (const name of names) {
  const scenario = scenarios[name] ?? fail(`Choose from: ${Object.keys(scenarios).join(" ")}`);
  const more = await scenario(options);
  console.error(more);
  rows.push(...more);
}
printTable(
  ["", "Small", "Large", "Ratio"],
  rows.map(([label, small, large]) => [
    label,
    format(small),
    format(large),
    `${(large / small).toFixed(1)}×`,
  ]),
);
process.exit();
