// Each page's `curl`, `everturn` and `jq` commands run in order, against the app. The others install, build or need
// an account, so only the scripts and files that they name are checked.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { globSync, mkdirSync, writeFileSync } from "node:fs";
import path from "node:path";
import { describe, type TestContext, test } from "node:test";
import { DEBUG_COMMAND } from "../../scripts/lib/rust.ts";
import { startWithCommand } from "../cli/support.ts";
import { startMcp, tool } from "../mcp/support/mcp-server.ts";
import { TOKEN, toolCall, until } from "../support/index.ts";
import { type Page, pages, read, ROOT } from "./pages.ts";

const RUN = /^(curl|everturn|jq) /;
const NOT_RUN = /^(npm|npx|node|cargo|pip|claude|echo|\.ci\/[\w-]+)( |$)/;
const HAS_JQ = !spawnSync("jq", ["--version"]).error;

interface Command {
  line: string;
  /** The JSON in a comment under it. */
  shown?: object;
}

function commandsOf({ blocks }: Page): Command[] {
  return blocks
    .filter(({ language }) => language === "sh")
    .flatMap(({ code }) => [...code.replaceAll("\\\n", "").matchAll(/^([^#\n].*)(?:\n# (\{.*))?/gm)])
    .map(([, line, shown]) => ({
      line: line.replace(/^(\w+=\S+ *)+/, ""),
      shown: shown && JSON.parse(shown),
    }))
    .filter(({ line }) => line !== "");
}

test("the commands that are not run name scripts and files that exist", () => {
  const { scripts } = JSON.parse(read("package.json"));
  for (const { line } of pages.flatMap(commandsOf).filter(({ line }) => !RUN.test(line))) {
    assert.match(line, NOT_RUN, `nothing checks: ${line}`);
    for (const [, name] of line.matchAll(/npm run ([\w:]+)/g)) assert.ok(name in scripts, line);
    for (const file of line.split("#")[0].match(/(?<=^| )(\.ci|bench|examples|scripts|tests)\/\S+/g) ?? [])
      assert.notDeepEqual(globSync(file, { cwd: ROOT }), [], line);
  }
});

/** The app, with all that the pages take for granted. */
async function start(t: TestContext) {
  const issues = await startMcp(t, 2026, [tool("search")]);
  const app = await startWithCommand(t, {
    config: { mcp: { issues: { url: issues.url } }, client_tools: { locate: {} } },
  });
  const { api, model, worker, everturn } = app;
  model.respond(({ lastUserText, results }) =>
    lastUserText === "Where am I?" && results.length === 0 ? [toolCall("locate", {})] : "It is noon.",
  );
  await api.conversation("support-7").answer("Hello");
  const support = api.conversation("support");
  await support.request("POST", "/messages", { content: "Where am I?" });
  const TASK = await until(async () => Object.keys((await support.view()).documents.client_calls ?? {})[0]);
  writeFileSync(path.join(everturn.dir, "sales.csv"), "month,total\n");
  mkdirSync(path.join(everturn.dir, "code/shop"), { recursive: true });

  const PATH = [path.dirname(DEBUG_COMMAND), process.env.PATH].join(path.delimiter);
  const env = { PATH, HOME: everturn.dir, URL: worker.url, TOKEN, TASK };
  return (line: string) => {
    if (line.startsWith("curl")) assert.match(line, /^curl (-X \w+ )?"\$URL\//);
    const strict = line.replace(/^curl/, "curl --silent --show-error --fail-with-body");
    return everturn.start(["-c", strict], { env }, "bash");
  };
}

describe("the commands of", { concurrency: 3 }, () => {
  for (const page of pages) {
    const commands = commandsOf(page).filter(({ line }) => RUN.test(line));
    if (commands.length === 0) continue;
    test(page.file, async (t) => {
      const shell = await start(t);
      for (const { line, shown } of commands) {
        if (line.startsWith("jq") && !HAS_JQ) {
          t.diagnostic(`jq is not installed, so this was not run: ${line}`);
          continue;
        }
        const running = shell(line);
        running.child.stdin.end();
        if (line.startsWith("everturn attach")) {
          await running.prints(/attached|serving/i);
          continue;
        }
        const { code, stdout, stderr } = await running.ended;
        assert.equal(code, 0, `${line}\n${stdout}${stderr}`);
        for (const field of Object.keys(shown ?? {}))
          assert.ok(field in JSON.parse(stdout), `${line}\n${stdout}`);
      }
    });
  }
});
