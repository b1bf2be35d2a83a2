// A machine that sleeps, dies or is replaced, and a Worker that restarts under it.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { CONCURRENTLY } from "../support/index.ts";
import { begin, Directory, hasEnded, held, result, startMachine, use } from "./support.ts";

const INTERRUPTED = /was interrupted on the attached machine, and was not run again/;

describe("an attached machine", CONCURRENTLY, () => {
  test("runs a command once through restarts of the Worker", async (t) => {
    const { chat, dir, worker, attach } = await startMachine(t);
    const machine = await attach();
    const submission = await begin(chat, "bash", { command: held("job") });
    await dir.begun("job");
    await worker.restart();
    await machine.says("attached");
    await worker.kill();
    dir.write("job.go");
    await hasEnded(await dir.begun("job"));
    await worker.restart();
    assert.equal(await result(chat, submission), "job began\njob ended\n");
    assert.equal(dir.runs("job"), 1);
  });

  test("is waited for at no cost while it sleeps", async (t) => {
    const { chat, dir, worker, attach, start, noAlarm } = await startMachine(t, { metered: true });
    const machine = await attach();
    machine.child.kill("SIGSTOP");
    const submission = await begin(chat, "bash", { command: "echo $$ >> job.runs; echo awake" });
    await chat.viewWhen(({ status }) => status === "waiting");
    await noAlarm(chat);
    await worker.restart();
    await start([new Directory(t).path, "-c", "chat"]).assertFails(1, /is attached already; --take-over/);
    assert.equal((await chat.view()).status, "waiting");
    const { rowsWritten, setAlarm, alarm } = await worker.meter(chat.id);
    assert.deepEqual([rowsWritten, setAlarm, alarm], [0, 0, null]);

    machine.child.kill("SIGCONT");
    assert.equal(await result(chat, submission), "awake\n");
    assert.equal(dir.runs("job"), 1);
  });

  for (const signal of ["SIGKILL", "SIGINT"] as const) {
    test(`takes its command with it on ${signal}, which is reported and not run again`, async (t) => {
      const { chat, dir, attach } = await startMachine(t);
      const [machine, socket] = [await attach(), await chat.socket()];
      const submission = await begin(chat, "bash", { command: held("job") });
      await socket.next(({ type }) => type === "tool_output");
      await machine.stop(signal);
      await hasEnded(await dir.begun("job"));
      await attach();
      const said = await result(chat, submission);
      assert.match(said, INTERRUPTED);
      assert.match(said, /job began/);
      assert.equal(dir.runs("job"), 1);
    });
  }

  test("that has left is waited for, and the next one's rules hold", async (t) => {
    const { chat, dir, attach, start } = await startMachine(t);
    assert.equal((await (await attach()).stop("SIGTERM")).code, 0);
    const socket = await chat.socket();
    const submission = await begin(chat, "bash", { command: "touch made" });
    await socket.next(({ type, text }) => type === "tool_output" && /Waiting for .* to attach/.test(text));
    const strict = await attach([]);
    assert.match(await result(chat, submission), /not run: this machine now asks for approval/);
    assert.ok(!dir.has("made"));

    await strict.stop("SIGTERM");
    const other = await start([new Directory(t).path, "-c", "chat"]).says("attached");
    await chat.delete();
    await other.assertFails(1, /has been deleted/);
    assert.equal((await chat.request("GET")).status, 404);
  });

  test("stops a command that was stopped while it was away", async (t) => {
    const { chat, dir, worker, attach } = await startMachine(t);
    const machine = await attach();
    await begin(chat, "bash", { command: held("job") });
    const pid = await dir.begun("job");
    machine.child.kill("SIGSTOP");
    await worker.restart();
    await chat.post("/abort");
    machine.child.kill("SIGCONT");
    await hasEnded(pid);
  });

  for (const isAway of [false, true]) {
    test(`is fenced off by a take-over${isAway ? " that it slept through" : ""}`, async (t) => {
      const { chat, dir, worker, attach, start } = await startMachine(t);
      const [first, other] = [await attach(["--no-approval", "--take-over"]), new Directory(t)];
      const submission = await begin(chat, "bash", { command: held("job") });
      const pid = await dir.begun("job");
      await start([dir.path, "-c", "chat"]).assertFails(1, /is attached already/);
      if (isAway) {
        first.child.kill("SIGSTOP");
        await worker.restart();
      }
      await start([other.path, "-c", "chat", "--take-over", "--no-approval"]).says("attached");
      assert.match(await result(chat, submission), INTERRUPTED);
      first.child.kill("SIGCONT");
      await first.assertFails(1, /has taken over/);
      await hasEnded(pid);
      assert.equal(await use(chat, "bash", { command: "pwd; ls" }), `${other.path}\n`);
    });
  }
});
