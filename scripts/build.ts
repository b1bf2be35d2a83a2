// npm run build -- [arguments of `everturn build`]

import { build } from "./lib/rust.ts";

build(process.argv.slice(2));
