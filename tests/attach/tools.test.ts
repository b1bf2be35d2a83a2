// Files and commands on an attached machine.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, lstatSync, statSync, symlinkSync } from "node:fs";
import { describe, test } from "node:test";
import { CONCURRENTLY, signIn, TOKEN } from "../support/index.ts";
import { png } from "../support/pictures.ts";
import { all, begin, type Call, Directory, hasEnded, held, result, startMachine, use } from "./support.ts";

describe("an attached directory", CONCURRENTLY, () => {
  test("is read, searched and changed", async (t) => {
    const { chat, dir, attach } = await startMachine(t);
    dir.write("run.sh", "one\r\ntwo\r\n三\r\n");
    chmodSync(dir.at("run.sh"), 0o755);
    dir.write("red.png", await png("red"));
    dir.write("huge.txt", "two\n".repeat(3_000_000));
    dir.write(".git/config", "two");
    dir.write(".gitignore", "target\n");
    dir.write("target/built", "two");
    symlinkSync(dir.at("run.sh"), dir.at("alias"));
    execFileSync("mkfifo", [dir.at("pipe")]);
    await attach();

    await all(
      chat,
      ["edit", { path: "alias", old_text: "one", new_text: "1" }],
      ["edit", { path: "run.sh", old_text: "三", new_text: "3" }],
      ["write", { path: "a/b/new.txt", content: "two" }],
    );
    assert.equal(dir.read("run.sh"), "1\r\ntwo\r\n3\r\n");
    assert.equal(statSync(dir.at("run.sh")).mode & 0o777, 0o755);
    assert.ok(lstatSync(dir.at("alias")).isSymbolicLink());
    assert.equal(await use(chat, "read", { path: "red.png" }), "1 image");
    assert.match(await use(chat, "read", { path: "pipe" }), /is not a file/);
    assert.deepEqual((await use(chat, "list", {})).match(/^\S+/gm), [
      ".gitignore",
      "a/b/new.txt",
      "huge.txt",
      "red.png",
      "run.sh",
    ]);
    assert.equal(
      await use(chat, "grep", { pattern: "two" }),
      `a/b/new.txt:1: two\n[Not searched: ${dir.at("huge.txt")} is over 8388608 bytes]\nrun.sh:2: two\n[Binary files not searched: 1.]`,
    );

    const fork = await chat.fork("fork");
    assert.match(await use(fork, "read", { path: "run.sh" }), /No machine is attached/);
    await chat.configure({ environment: null });
    assert.match(await use(chat, "list", {}), /There are no files/);
    assert.match(await use(chat, "bash", { command: "ls" }), /no tool named "bash"/);
  });

  test("cannot be left, by any path or link", async (t) => {
    const { chat, dir, start } = await startMachine(t);
    dir.write("repo/.git/HEAD");
    dir.write("repo-other/private.txt", "private");
    symlinkSync("../repo-other", dir.at("repo/out"));
    symlinkSync(dir.at("repo-other/private.txt"), dir.at("repo/file"));
    symlinkSync("../repo-other/new.txt", dir.at("repo/dangling"));
    symlinkSync(".git", dir.at("repo/innocent"));
    await start([dir.at("repo"), "-c", "chat", "--no-approval"]).says("attached");

    const paths = ["../repo-other/private.txt", dir.at("repo-other/private.txt"), "out/private.txt", "file"];
    const calls = [...paths, "dangling", "out/new.txt", "out/deep/new.txt", "out", ".."].flatMap(
      (path): Call[] => [
        ["read", { path }],
        ["list", { path }],
        ["grep", { path, pattern: "." }],
        ["write", { path, content: "changed" }],
        ["edit", { path, old_text: "private", new_text: "changed" }],
      ],
    );
    for (const said of await all(chat, ...calls)) assert.match(said, /is outside the attached directory/);
    assert.equal(await use(chat, "grep", { pattern: "private" }), "Nothing matches.");
    for (const path of [".git/hooks/pre-commit", "innocent/config"])
      assert.match(await use(chat, "write", { path, content: "" }), /is git's own/);
    await chat.configure({ environment: `attached:${dir.path}` });
    assert.match(await use(chat, "bash", { command: "ls" }), /is outside the attached directory/);
    assert.equal(dir.read("repo-other/private.txt"), "private");
    assert.ok(!dir.has("repo-other/new.txt") && !dir.has("repo-other/deep"));
  });

  test("runs a command only once it is approved", async (t) => {
    const { chat, dir, attach } = await startMachine(t);
    await attach([]);
    for (const approved of [false, true]) {
      const submission = await chat.wait(await begin(chat, "bash", { command: "touch made" }));
      assert.equal(submission.status, "waiting");
      assert.ok(!dir.has("made"));
      await chat.post(`/approvals/${(await chat.view()).approvals[0].id}`, { approved });
      assert.match(await result(chat, submission), approved ? /succeeded/ : /denied/);
    }
    assert.ok(dir.has("made"));
  });

  test("shows a command's output as it comes, and ends all that it started", async (t) => {
    const { chat, dir, attach } = await startMachine(t);
    await attach();
    const socket = await chat.socket();
    await begin(chat, "bash", { command: `(${held("child")}) & ${held("slow")}` });
    await socket.next(({ type, text }) => type === "tool_output" && text.includes("slow began"));
    const pid = await dir.begun("slow");
    await chat.post("/abort");
    await hasEnded(pid);

    const [failed, late, long, left, input] = await all(
      chat,
      ["bash", { command: "echo out; echo err >&2; printf '\\xff'; exit 3" }],
      ["bash", { command: "sleep 600", timeout_seconds: 1 }],
      ["bash", { command: "seq 300000" }],
      ["bash", { command: "sleep 600 & echo $!" }],
      ["bash", { command: "cat; pwd" }],
    );
    assert.equal(failed, "out\nerr\n\ufffd\n[Exit code 3.]");
    assert.equal(late, "[Killed after 1 s.]");
    assert.match(long, /^1\n2\n[^]*bytes left out: the output[^]*\n300000\n$/);
    await hasEnded(parseInt(left));
    assert.equal(input, `${dir.path}\n`);
  });

  test("keeps tokens and keys from commands, and from what is stored", async (t) => {
    const { chat, dir, attach, filesHold } = await startMachine(t);
    const env = {
      ANTHROPIC_API_KEY: "sk-of-this-machine",
      HEADER: `Bearer ${TOKEN}`,
      NPM_TOKEN: "wanted-by-npm",
      EDITOR: "ed",
    };
    await attach(["--no-approval", "--pass-env", "NPM_TOKEN"], env);
    await use(chat, "bash", { command: "env > seen" });
    assert.doesNotMatch(dir.read("seen"), RegExp(`${TOKEN}|sk-of`));
    assert.match(dir.read("seen"), /^NPM_TOKEN=wanted-by-npm$/m);
    assert.match(dir.read("seen"), /^EDITOR=ed$/m);

    const secrets = [TOKEN, env.ANTHROPIC_API_KEY, env.NPM_TOKEN];
    dir.write("notes", secrets.join(" ") + "\n");
    const socket = await chat.socket();
    const submission = await begin(chat, "bash", { command: `cat notes; ${held("cat")}` });
    await socket.next(({ type, text }) => type === "tool_output" && text.includes("[secret]"));
    dir.write("cat.go");
    assert.match(await result(chat, submission), /^(\[secret] ?){3}\n/);
    assert.match(await use(chat, "read", { path: "notes" }), /^(\[secret] ?){3}\n/);
    assert.equal(await use(chat, "grep", { path: "notes", pattern: "sk-of" }), "Nothing matches.");
    assert.deepEqual(secrets.filter(filesHold), []);
  });

  test("needs the owner's token and a directory", async (t) => {
    const { api, dir, start } = await startMachine(t);
    const EVERTURN_TOKEN = (await signIn(api, "u1")).headers.authorization.replace("Bearer ", "");
    for (const flags of [["-c", "u1~mine"], ["--mcp-sessions"]])
      await start([dir.path, ...flags], { EVERTURN_TOKEN }).assertFails(4, /only the owner/);
    await start([dir.write("file")]).assertFails(2, /is not a directory/);
    const config = new Directory(t).write("mcp.json", `{"mcpServers": {"a": {"url": "x"}}}`);
    await start([dir.path, "--mcp-config", config]).assertFails(2, /mcp.json: unknown field `url`/);

    const { conversation } = await start([dir.path]).log.next();
    assert.equal(await use(api.conversation(conversation), "list", {}), "file (0 bytes)\n");
  });
});
