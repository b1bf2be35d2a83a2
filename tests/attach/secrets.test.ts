// The Worker's secrets, and files that hold secrets, on an attached machine.

import assert from "node:assert/strict";
import { symlinkSync } from "node:fs";
import { test } from "node:test";
import { MODEL_KEY } from "../support/index.ts";
import { all, begin, result, startMachine, use } from "./support.ts";

const TWO_LINES = "upper-half\nlower-half";

test("on an attached machine, secrets are masked and ignored files stay shut", async (t) => {
  const { chat, dir, attach, filesHold, model } = await startMachine(t, {
    config: { ignore_patterns: ["...", "vault/plans/*.md"], secrets: [TWO_LINES] },
  });
  for (const file of [".env", ".ssh/config", "vault/plans/a.md"]) dir.write(file, "hidden");
  dir.write("app.ini", `key=${MODEL_KEY}`);
  dir.write("pair", `key=${TWO_LINES}\n`);
  symlinkSync(".env", dir.at("alias"));
  symlinkSync("vault/plans", dir.at("door"));
  await attach();

  const refusals = await all(
    chat,
    ["read", { path: ".env" }],
    ["read", { path: "alias" }],
    ["read", { path: "door/a.md" }],
    ["grep", { path: "alias", pattern: "h" }],
    ["write", { path: "alias", content: "" }],
  );
  for (const refusal of refusals) assert.match(refusal, /ignore_patterns/);
  assert.equal(await use(chat, "grep", { pattern: "hidden" }), "Nothing matches.");
  assert.match(await use(chat, "list", { path: "door" }), /There are no files/);
  assert.equal(await use(chat, "read", { path: "app.ini" }), "key=[secret]");
  assert.match(
    await use(chat, "write", { path: "app.ini", content: "key=[secret]" }),
    /would replace a secret/,
  );

  const socket = await chat.socket();
  const pause = (name: string) => `until [ -e ${name} ]; do sleep 0.05; done`;
  const command = `head -1 pair; ${pause("one")}; tail -1 pair; cat app.ini; echo; ${pause("two")}`;
  const submission = await begin(chat, "bash", { command });
  assert.equal((await socket.nextOf("tool_output")).text, "key=");
  dir.write("one");
  assert.match((await socket.nextOf("tool_output")).text, /^\[secret]/);
  dir.write("two");
  assert.match(await result(chat, submission), /key=\[secret]/);
  assert.deepEqual([MODEL_KEY, JSON.stringify(TWO_LINES).slice(1, -1)].filter(filesHold), []);
  const seen = JSON.stringify([socket.all, model.requests.map(({ rawBody }) => String(rawBody))]);
  assert.doesNotMatch(seen, RegExp(`${MODEL_KEY}|upper-half|lower-half`));
});
