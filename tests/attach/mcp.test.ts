// An attached machine's stdio servers, and the MCP sessions that it serves.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { symlinkSync } from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { promisify } from "node:util";
import { DEBUG_COMMAND } from "../../scripts/lib/rust.ts";
import { type Client, CONCURRENTLY, signIn, until } from "../support/index.ts";
import { assertFits } from "../support/openapi.ts";
import { begin, type Call, hasEnded, result, startMachine, use } from "./support.ts";

const LOCAL = path.join(import.meta.dirname, "stdio-server.ts");
const EVERYTHING = path.join(
  import.meta.dirname,
  "../../node_modules/@modelcontextprotocol/server-everything/dist/index.js",
);

async function callTool(api: Client, name: string, args: object) {
  const params = { name, arguments: args };
  return (await api.request("POST", "/mcp", { jsonrpc: "2.0", id: 1, method: "tools/call", params })).body
    .result;
}

async function session(api: Client, cwd: string) {
  const { content, structuredContent } = await callTool(api, "pi_new_session", { cwd });
  const prompt = async (...call: Call) =>
    JSON.parse(
      (await callTool(api, "pi_prompt", { ...structuredContent, text: JSON.stringify([call]) }))
        .structuredContent.text,
    )[0];
  return { id: structuredContent.sessionId, said: content[0].text, prompt };
}

describe("MCP on an attached machine", CONCURRENTLY, () => {
  test("all of a server's tools need approval while its list names one that it lacks", async (t) => {
    const { chat, dir, attach } = await startMachine(t);
    const mcpServers = { local: { command: process.execPath, args: [LOCAL], approval: ["local__about"] } };
    await attach(["--no-approval", "--mcp-config", dir.write("mcp.json", JSON.stringify({ mcpServers }))]);
    await chat.viewWhen(({ documents }) => documents.attachment.machine.servers.local?.length);

    assert.equal((await chat.wait(await begin(chat, "local__about", {}))).status, "waiting");
  });

  test("a stdio server is called, started again, and seen in `everturn mcp`", async (t) => {
    const { api, chat, dir, address, attach } = await startMachine(t);
    const env = { GREETING: "hi", SERVICE_KEY: "${OUTER_KEY}" };
    const mcpServers = {
      local: { command: process.execPath, args: [LOCAL, "an argument"], env },
      missing: { command: dir.at("no-such-program") },
    };
    const config = dir.write("mcp.json", "\ufeff" + JSON.stringify({ mcpServers }));
    const machine = await attach(["--no-approval", "--mcp-config", config], {
      OUTER_KEY: "key-of-a-service",
    });
    const local = (matches: (server: any) => unknown) =>
      until(async () => (await api.request("GET", "/v1/mcp")).body.servers.slice(0, 1).find(matches));
    const offers = (count: number) =>
      chat.viewWhen(({ documents }) => documents.attachment.machine.servers.local.length === count);
    const mcp = async (...args: string[]) =>
      (await promisify(execFile)(DEBUG_COMMAND, ["mcp", ...args], { env: address })).stdout;

    await offers(4);
    assert.deepEqual(JSON.parse(await use(chat, "local__about", {})), ["an argument", "hi", null, dir.path]);
    assert.match(await use(chat, "read", { path: "mcp.json" }), /off limits/);
    assertFits({ $ref: "#/components/schemas/McpServer" }, await local(({ state }) => state === "ready"));
    assert.match(await mcp("list", "--refresh"), /local +ready on \S+ +4\nmissing +failing on .*cannot run/);
    assert.match(await mcp("logs", "local"), /started with \[secret] ␛\[31m/);

    await begin(chat, "local__hang", {});
    await dir.begun("hang");
    await chat.post("/abort");
    await until(() => dir.has("cancelled"));

    assert.match(await use(chat, "local__crash", {}), /its process has ended. The outcome is unknown/);
    await local(({ state, errors }) => state === "ready" && /exit status: 7/.test(JSON.stringify(errors)));
    assert.equal(dir.runs("crash"), 1);
    assert.equal(await use(chat, "local__grow", {}), "grown");
    await offers(5);

    await mcp("use", "chat", "local", "--read-only");
    assert.match(await use(chat, "local__grow", {}), /no tool named/);
    await mcp("use", "chat", "local");
    const submission = await begin(chat, "local__hang", {});
    await until(() => dir.runs("hang") === 2);
    await machine.stop("SIGKILL");
    await hasEnded(parseInt(dir.read("hang.runs").split("\n")[1]));
    assert.ok((await local(({ state }) => state === "offline")).stderr.length > 0);
    await attach();
    assert.match(await result(chat, submission), /was interrupted/);
  });

  test("the reference server's tools need approval, as commands do", async (t) => {
    const { chat, dir, attach } = await startMachine(t);
    const mcpServers = { all: { type: "stdio", command: process.execPath, args: [EVERYTHING, "stdio"] } };
    await attach(["--mcp-config", dir.write("mcp.json", JSON.stringify({ mcpServers }))]);
    await chat.viewWhen(({ documents }) => documents.attachment.machine.servers.all.length > 0);
    const submission = await chat.wait(await begin(chat, "all__echo", { message: "三" }));
    assert.equal(submission.status, "waiting");
    await chat.post(`/approvals/${(await chat.view()).approvals[0].id}`, { approved: true });
    assert.equal(await result(chat, submission), "Echo: 三");
  });

  test("the owner's sessions under the directory work on its real files, and no others do", async (t) => {
    const { api, dir, worker, start } = await startMachine(t, { config: { extensions: ["workspace"] } });
    dir.write("repo/sub/a.txt", "old");
    symlinkSync("repo", dir.at("link"));
    const earlier = await session(api, dir.at("repo"));
    const serve = (...flags: string[]) =>
      start([dir.at("link"), "--mcp-sessions", "--no-approval", ...flags]);
    const machine = await serve().says("attached");
    assert.equal(await earlier.prompt("read", { path: "sub/a.txt" }), "old");

    const later = await session(api, dir.at("link/sub"));
    assert.match(later.said, /works on the real files/);
    await later.prompt("edit", { path: "a.txt", old_text: "old", new_text: "new" });
    assert.equal(dir.read("repo/sub/a.txt"), "new");
    const { sessions } = (await callTool(api, "pi_list_sessions", {})).structuredContent;
    assert.deepEqual(
      sessions.map(({ cwd }: any) => cwd),
      [dir.at("repo"), dir.at("link/sub")],
    );

    const user = await signIn(api, "u1");
    for (const [caller, cwd] of [
      [api, "repo-other"],
      [api, "repo/.."],
      [user, "repo"],
    ] as const) {
      const unserved = await session(caller, `${dir.path}/${cwd}`);
      assert.match(unserved.said, /empty workspace/);
      assert.match(await unserved.prompt("list", {}), /There are no files/);
    }

    await worker.restart();
    assert.equal(await later.prompt("bash", { command: "cat a.txt" }), "new");
    await machine.says("serving");
    await callTool(api, "pi_close_session", { sessionId: earlier.id });
    await api.conversation(earlier.id).viewWhen(({ documents }) => documents.attachment.has_left);

    await serve().assertFails(1, /serves the MCP sessions under .* already/);
    await serve("--take-over").says("attached");
    await machine.assertFails(1, /has taken over/);
    assert.equal(await later.prompt("read", { path: "a.txt" }), "new");
  });
});
