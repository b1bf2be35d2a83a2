// npm run deploy -- [arguments of `wrangler deploy`]

import { run } from "./lib/run.ts";
import { build } from "./lib/rust.ts";
import { QUIET, WRANGLER } from "./lib/wrangler.ts";

build();
Object.assign(process.env, QUIET);
run(process.execPath, ["--no-warnings", WRANGLER, "deploy", ...process.argv.slice(2)]);
