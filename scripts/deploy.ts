// npm run deploy -- [arguments of `wrangler deploy`]

import { build } from "./lib/rust.ts";
import { upload } from "./lib/upload.ts";

build();
upload(process.argv.slice(2));
