// Each TOML block is read by wrangler and loaded by the Worker.

import assert from "node:assert/strict";
import { mkdtempDisposableSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { test } from "node:test";
import { readConfig } from "../../scripts/lib/wrangler-config.ts";
import { startApp } from "../support/index.ts";
import { blocksIn, page, read } from "./pages.ts";

const HEADER = "[vars.EVERTURN]";

/** The `EVERTURN` of the repository's wrangler.toml, once it ends with this block. */
function pasted(block: string): Record<string, any> {
  using dir = mkdtempDisposableSync(path.join(tmpdir(), "everturn-"));
  const config = path.join(dir.path, "wrangler.toml");
  writeFileSync(config, read("wrangler.toml") + block.replace(HEADER, ""));
  return readConfig({ config }).vars.EVERTURN as Record<string, any>;
}

test("the Worker accepts each configuration in the manual", async (t) => {
  const { redeploy, chat, tools } = await startApp(t);
  const local = { base_url: tools.url("model"), api_key: "${MODEL_KEY}" };
  for (const { place, code } of blocksIn("toml")) {
    await t.test(place, async () => {
      assert.ok(code.startsWith("[vars.EVERTURN"), "only the Worker's configuration can be checked");
      const config = pasted(code.replace(/(?<=url = ")https?:\/\/[^/"]+/g, tools.url("host")));
      config.providers = { anthropic: local, openai: local, ...config.providers };
      if (config.slack) config.slack.api_url = tools.url("slack");
      const secrets = Array.from(code.matchAll(/\$\{(\w+)\}/g), ([, name]) => [name, `value-of-${name}`]);
      await redeploy({ vars: { ...Object.fromEntries(secrets), EVERTURN: config } });

      const { status, body } = await chat.request("PUT", "", { title: place });
      assert.equal(status, 200, JSON.stringify(body));
    });
  }
});

test("the tables of keys have every key that the Worker knows", async (t) => {
  const { chat } = await startApp(t, { config: { no_such_key: true } });
  const { message } = (await chat.request("PUT", "", {})).body.error;
  const known = message.split("expected one of")[1].match(/(?<=`)\w+(?=`)/g);
  const keys = page("docs/configuration.md")
    .text.split(/^## /m)
    .find((section) => section.startsWith("Keys"))!;
  const firstCells = keys.match(/^\|[^|]*/gm)!.join("");
  assert.deepEqual(firstCells.match(/(?<= `)\w+/g)!.sort(), known.sort());
});
