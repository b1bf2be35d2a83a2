// npm run bench:width
//
// Each feature through each interface. These are node:test cases only to share the tests' servers and clients.

import "./answers.ts";
import "./tools.ts";
import "./histories.ts";
