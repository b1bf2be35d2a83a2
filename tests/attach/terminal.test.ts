// A person's whole job, in tmux: `attach` in one window, `chat` in another, and two kills on the way.

import assert from "node:assert/strict";
import { execFileSync, spawnSync } from "node:child_process";
import { test } from "node:test";
import { DEBUG_COMMAND } from "../../scripts/lib/rust.ts";
import { atEnd, toolCall, until } from "../support/index.ts";
import { Directory, hasEnded, held, startMachine } from "./support.ts";

const skip = spawnSync("tmux", ["-V"]).status !== 0 && "tmux is not installed";

const MATHS = "add() { echo $(($1 - $2)); }\ndouble() { echo $(($1 * 3)); }\n";
const TESTS = `. ./maths.sh
[ $(add 2 2) = 4 ] || { echo "add is wrong"; exit 1; }
[ $(double 2) = 4 ] || { echo "double is wrong"; exit 1; }
echo "tests pass"
`;

test("an agent mends a program, though the Worker and then `attach` are killed", { skip }, async (t) => {
  const { chat, dir, model, worker, address } = await startMachine(t);
  dir.write("maths.sh", MATHS);
  dir.write("test.sh", TESTS);
  const edit = (old_text: string, new_text: string) =>
    toolCall("edit", { path: "maths.sh", old_text, new_text });
  const runTests = (name: string) => toolCall("bash", { command: `${held(name)}; sh test.sh` });
  // Each step follows only from the right result of the one before.
  model.respond(({ results: [last] }) => {
    if (!last) return [toolCall("read", { path: "maths.sh" })];
    if (last.text === MATHS) return [runTests("first")];
    if (last.text.includes("add is wrong")) return [edit("$1 - $2", "$1 + $2")];
    if (last.text.includes("from line 1")) return [runTests("second")];
    if (last.text.includes("was interrupted")) return [toolCall("bash", { command: "sh test.sh # again" })];
    if (last.text.includes("double is wrong")) return [edit("* 3", "* 2")];
    if (last.text.includes("from line 2")) return [toolCall("bash", { command: "sh test.sh # last" })];
    return `Finished: ${last.text}`;
  });

  const env = { PATH: process.env.PATH, LANG: "C.UTF-8", SHELL: "/bin/sh", ...address };
  const socket = new Directory(t).at("tmux");
  const tmux = (...args: string[]) =>
    execFileSync("tmux", ["-S", socket, "-f", "/dev/null", ...args], { env, encoding: "utf8" });
  const open = (name: string, ...args: string[]) =>
    tmux(
      "new-session",
      "-d",
      "-s",
      name,
      "-x",
      "160",
      "-y",
      "200",
      "-P",
      "-F",
      "#{pane_pid}",
      DEBUG_COMMAND,
      ...args,
    );
  const screen = (name: string) => tmux("capture-pane", "-p", "-J", "-t", `${name}:`);
  const shows = (name: string, pattern: RegExp) => until(() => pattern.test(screen(name)));
  const approve = async (command: string) => {
    await shows("chat", RegExp(`Allow bash\\?\\s+command: ${command}`));
    tmux("send-keys", "-t", "chat:", "y", "Enter");
  };

  const attached = parseInt(open("attach", "attach", dir.path, "-c", "chat"));
  atEnd(t, () => void tmux("kill-server"));
  await shows("attach", /Attached .* Each command needs approval/);
  open("chat", "chat", "chat");
  await shows("chat", /\S/);
  tmux("send-keys", "-t", "chat:", "Make the tests pass", "Enter");

  await approve("echo first");
  await dir.begun("first");
  await worker.kill();
  await shows("attach", /Connecting again/);
  dir.write("first.go");
  await worker.restart();

  await approve("echo second");
  const command = await dir.begun("second");
  process.kill(attached, "SIGKILL");
  await hasEnded(command);
  open("again", "attach", dir.path, "-c", "chat");

  await approve("sh test.sh # again");
  await approve("sh test.sh # last");
  await shows("chat", /Finished: tests pass/);
  assert.equal(execFileSync("sh", ["test.sh"], { cwd: dir.path, encoding: "utf8" }), "tests pass\n");
  assert.deepEqual([dir.runs("first"), dir.runs("second")], [1, 1]);
  assert.equal((await chat.entries("tool_result")).length, 7);
});
