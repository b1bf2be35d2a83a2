// npm start -- [--dev] [arguments of `wrangler dev`]

import { build } from "./lib/rust.ts";
import { serve } from "./lib/serve.ts";

const args = process.argv.slice(2);
build(args.includes("--dev") ? ["--dev"] : []);
serve(args.filter((arg) => arg !== "--dev"));
