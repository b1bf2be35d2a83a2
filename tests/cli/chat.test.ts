// `everturn chat` and `everturn resume`, through pipes and in a terminal.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { describe, test } from "node:test";
import { DEBUG_COMMAND } from "../../scripts/lib/rust.ts";
import {
  callThenReport,
  CONCURRENTLY,
  gate,
  inTurn,
  stall,
  text,
  toolCall,
  until,
  waitFor,
} from "../support/index.ts";
import { assertFails, startWithCommand } from "./support.ts";

const hasScript = /util-linux/.test(String(spawnSync("script", ["--version"]).stdout));

describe("everturn chat", CONCURRENTLY, () => {
  test("takes piped lines in turn, approvals included", async (t) => {
    const { everturn, model, tools } = await startWithCommand(t);
    model.respond(callThenReport(text("Asking"), toolCall("refund", { id: "a\nb" })));
    const { code, stdout } = await everturn.run(["chat"], {
      input: "\ufeffone\r\ny\r\n\r\ntwo\nno, too much\n",
    });
    const asking = 'Asking\n\n● refund(id: "a\\nb")\n\nAllow refund?\n  id:\n  │ a\n  │ b\n\n';
    assert.ok(
      stdout.startsWith(`> one\n\n${asking}(allowed)\n\n  └ refund: refund ok\n\nrefund ok\n\n> two\n`),
      stdout,
    );
    assert.match(stdout, /\(denied\)\n\n {2}└ refund: .*too much/);
    assert.deepEqual([code, tools.callsTo("refund").length], [0, 1]);
  });

  test("creates nothing if nothing is said", async (t) => {
    const { everturn } = await startWithCommand(t);
    await everturn.ok("chat");
    assertFails(await everturn.run(["resume", "--last"]), 5, /no conversation yet/);
    assertFails(await everturn.run(["resume", "typo"]), 5, /no such conversation/);
  });

  test("resume shows where things stand, and takes it from there", async (t) => {
    const { everturn, model, chat } = await startWithCommand(t);
    model.respond(callThenReport(toolCall("refund")));
    await chat.ask("Refund it");
    await chat.submit("Then this");
    const looked = await everturn.run(["resume", "--last"]);
    assert.match(looked.stdout, /> Refund it\n[^]*\(waiting, last active .*\n\nAllow refund\?\n$/);
    assertFails(looked, 7, /everturn resume chat/);

    model.respond(() => "Done");
    const events = (await everturn.run(["resume", "chat", "--json"], { input: "y\n" })).stdout
      .trim()
      .split("\n");
    assert.equal(events.filter((event) => JSON.parse(event).type === "settled").length, 2);
  });

  test("goes on after a restart, and shows a cut answer as cut", async (t) => {
    const { everturn, model, worker, chat, stored } = await startWithCommand(t);
    model.respond(inTurn([text("Half an ans"), stall()], "A whole answer"));
    const running = everturn.start(["chat", "chat"]);
    running.child.stdin.end("hi\n");
    await running.prints(/Half an ans/);
    await stored(chat, "Half an ans");
    await worker.restart();
    assert.equal((await running.ended).stdout, "> hi\n\nHalf an ans\n\n(cut off)\n\nA whole answer\n");
  });

  test("ends when its conversation is deleted, and does not bring it back", async (t) => {
    const { everturn, model, chat } = await startWithCommand(t);
    model.respond(() => [text("Hm"), stall()]);
    const running = everturn.start(["chat", "chat"]);
    running.child.stdin.end("hi\n");
    await running.prints(/Hm/);
    await chat.delete();
    assertFails(await running.ended, 5, /deleted/);
    assert.equal((await chat.request("GET")).status, 404);
  });

  test(
    "in a terminal it steers, queues, stops and leaves",
    { skip: !hasScript && "needs `script`" },
    async (t) => {
      const { everturn, model, chat } = await startWithCommand(t);
      const steered = gate();
      model.respond(
        inTurn(
          [text(["Looking \x1b]0;title\x07", waitFor(steered)]), toolCall("lookup")],
          [text("Endless"), stall()],
        ),
      );
      const terminal = everturn.start(
        ["-qefc", `exec "${DEBUG_COMMAND}" chat chat`, "/dev/null"],
        {},
        "script",
      );
      const type = (keys: string) => terminal.child.stdin.write(keys);
      await terminal.prints(/new conversation/);
      type("\x1b[200~two\rlinez\x1b[201~\x7fs\r");
      await terminal.prints(/Looking ␛]0;title␇/);
      type("Go left\rLater\t");
      await chat.viewWhen(({ submissions }) => submissions.length === 3);
      steered.open();
      await terminal.prints(/Endless/);
      assert.match(model.requests[1].lastUserText, /Go left/);

      type("\x03");
      await terminal.prints(/not sent: Later/);
      await until(async () => (await chat.view()).status === "idle");
      type("\x04");
      const { code, stdout } = await terminal.ended;
      assert.match(stdout, /everturn resume chat/);
      assert.deepEqual([code, stdout.includes("\x1b]0;")], [0, false]);
      assert.equal((await chat.transcript())[0], "user: two\nlines");
    },
  );
});
