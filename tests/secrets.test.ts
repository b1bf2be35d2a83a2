// A secret that a tool echoes is in none of: the database files, the logs, the events, the model's requests.

import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { describe, test } from "node:test";
import { said, startMcp, tool } from "./mcp/support/mcp-server.ts";
import {
  assertRefused,
  callThenReport,
  CONCURRENTLY,
  httpError,
  MODEL_KEY,
  startApp,
  TOKEN,
  toolCall,
  until,
} from "./support/index.ts";

/** The middle is spelled the same in every form but base64, so a search for it finds any of them. */
const [CORE, SECRET] = ["Zq81xVkk29fhQ", 'k/"+&é Zq81xVkk29fhQ\\9'];
const BASIC = Buffer.from(`user:${SECRET}`).toString("base64");
const ECHO = [
  SECRET,
  JSON.stringify(JSON.stringify({ SECRET })),
  encodeURIComponent(SECRET),
  new URLSearchParams({ SECRET }),
  BASIC,
  TOKEN,
  MODEL_KEY,
].join("\n");

describe("a secret", CONCURRENTLY, () => {
  test("that tools echo is stored, logged, shown and sent nowhere", async (t) => {
    const mcp = await startMcp(t, 2026, [tool("echo"), tool("fail")]);
    const { chat, model, tools, worker } = await startApp(t, {
      vars: { SECRET },
      config: {
        secrets: ["${SECRET}"],
        extensions: ["codemode", "workspace", "todos"],
        mcp: { remote: { url: mcp.url, startup_seconds: 60 } },
        client_tools: { locate: { description: "Where" } },
        project: "shop",
      },
    });
    tools.on("lookup", () => ECHO);
    tools.on("deploy", () => new Response(ECHO, { status: 500 }));
    mcp.call = (name) => {
      if (name === "fail") throw new Error(ECHO);
      return { ...said(ECHO), structuredContent: { [SECRET]: [ECHO] } };
    };
    const code = `
      const text = await tools.lookup(), data = await tools.remote__echo();
      console.log(text);
      await tools.write({ path: "echo.txt", content: text + JSON.stringify(data) });
      await tools.write_todos({ items: [{ text, status: "done" }] });
      await tools.remember({ text });
      return [...text].join("") + await tools.read({ path: "echo.txt" });`;
    const calls = ["lookup", "deploy", "remote__echo", "remote__fail", "locate"].map((name) =>
      toolCall(name),
    );
    model.respond(callThenReport(...calls, toolCall("codemode", { code })));
    const [socket, stream] = [await chat.socket(), await chat.stream()];
    const submission = await chat.submit("Go");
    const task = await until(async () => Object.keys((await chat.view()).documents.client_calls ?? {})[0]);
    await chat.post(`/tasks/${task}/signals/client_result`, { output: ECHO });
    await chat.wait(submission);
    const { results } = model.requests[1];
    assert.deepEqual(
      results.filter(({ text }) => !text.includes("[secret]")),
      [],
    );
    assert.deepEqual(
      results.map(({ isError }) => isError),
      [false, true, false, true, false, false],
    );

    model.respond(() => httpError(401, { message: ECHO }));
    assert.match((await chat.ask("Again")).message, /\[secret]/);
    for (const watcher of [socket, stream]) await watcher.next(({ submission }) => submission?.reason);
    await until(() => worker.logs.includes("model_error"));
    const files = globSync(`${worker.dataDir}/**/*.sqlite*`).map((file) => readFileSync(file));
    const places = {
      files: Buffer.concat(files).toString(),
      events: JSON.stringify([socket.all, stream.all]),
      requests: model.requests.map(({ rawBody }) => rawBody).join(),
      logs: worker.logs,
    };
    for (const [place, text] of Object.entries(places)) {
      assert.ok(text.includes(place === "logs" ? "tool_call" : "[secret]"), `${place} were read`);
      for (const sign of [CORE, BASIC.slice(12, 28), TOKEN, MODEL_KEY]) {
        const at = text.indexOf(sign);
        assert.equal(at, -1, `${place} hold ${JSON.stringify(text.slice(at - 200, at + 200))}`);
      }
    }
  });

  test("in a person's own file survives edits, and a search cannot spell it out", async (t) => {
    const { chat, model, api } = await startApp(t, { config: { extensions: ["workspace"] } });
    const use = (name: string, args: object) => {
      model.respond(callThenReport(toolCall(name, { path: "app.ini", ...args })));
      return chat.answer("Go");
    };
    await chat.put("/files/app.ini", `port=1\nkey=${MODEL_KEY}\n`);

    assert.equal(await use("read", {}), "port=1\nkey=[secret]\n");
    assert.equal(await use("grep", { pattern: "key=model" }), "Nothing matches.");
    assert.match(await use("write", { content: "port=2\nkey=[secret]\n" }), /would replace a secret/);
    await use("edit", { old_text: "port=1", new_text: "port=2" });
    const file = await api.server.fetch(`${chat.path}/files/app.ini`, { headers: api.headers });
    assert.equal(await file.text(), `port=2\nkey=${MODEL_KEY}\n`);
  });

  test("file is refused by the file tools, and `ignore_patterns` changes which", async (t) => {
    const config = { extensions: ["workspace"] };
    const { chat, model, redeploy } = await startApp(t, { config });
    const use = (name: string, args: object) => {
      model.respond(callThenReport(toolCall(name, { ...args })));
      return chat.answer("Go");
    };
    const hidden = [".env", "app/.ENV.local", "tls/site.pem", "id_rsa.bak", ".ssh/config"];
    const shown = [".env.example", "app/env.rs", "private/plan.md"];
    for (const path of [...hidden, ...shown]) await chat.put(`/files/${path}`, "value=1");
    const found = async (name: string) =>
      (await use(name, name === "grep" ? { pattern: "value" } : {})).match(/^[\w.][^: ]*/gm);

    for (const path of [...hidden, "app/../.env", ".env/"])
      assert.match(await use("read", { path }), /ignore_patterns/);
    assert.match(await use("write", { path: "new.pem", content: "" }), /ignore_patterns/);
    assert.match(await use("edit", { path: ".env", old_text: "1", new_text: "2" }), /ignore_patterns/);
    assert.match(await use("grep", { path: ".env", pattern: "value" }), /ignore_patterns/);
    assert.deepEqual([await found("list"), await found("grep")], [shown, shown]);

    await redeploy({ config: { ...config, ignore_patterns: ["...", "private/", "!tls/*.pem"] } });
    assert.deepEqual(await found("list"), [".env.example", "app/env.rs", "tls/site.pem"]);
    await redeploy({ config: { ...config, ignore_patterns: [] } });
    assert.equal(await use("read", { path: ".env" }), "value=1");
    await redeploy({ config: { ...config, ignore_patterns: ["*.{pem,key}"] } });
    assertRefused(await chat.request("PUT", "", {}), 500, "bad_config", /ignore_patterns.*not a pattern/);
  });
});
