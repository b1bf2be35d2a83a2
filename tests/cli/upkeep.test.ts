// `everturn doctor`, `everturn gc` and `retention_days`.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { type App, assertRefused, CONCURRENTLY, toolCall, until } from "../support/index.ts";
import { assertFails, damage, startWithCommand } from "./support.ts";

const SECOND_IN_DAYS = 1 / 86_400;
const SCHEDULES = { extensions: ["schedule"] };
const ids = (conversations: { id: string }[]) => conversations.map(({ id }) => id).toSorted();
const listed = async ({ api }: App) =>
  ids((await api.request("GET", "/v1/conversations")).body.conversations);

/** Conversations of every kind, all over a second old. */
async function populate({ api, model }: App): Promise<void> {
  model.respond(({ lastUserText }) => (lastUserText === "Refund" ? [toolCall("refund")] : "Hi"));
  const make = async (id: string) => {
    await api.conversation(id).answer(`Words of ${id}`);
    return api.conversation(id);
  };
  await make("idle");
  await (await (await make("grandparent")).fork("parent")).fork("child");
  await (await (await make("needed")).fork("waiting")).ask("Refund");
  await (await make("scheduled")).put("/schedules/yearly", { prompt: "Report", in_seconds: 3e7 });
  await (await make("paused")).post("/pause");
  await sleep(1100);
}

const IN_USE = ["needed", "paused", "scheduled", "waiting"];

describe("upkeep", CONCURRENTLY, () => {
  test("doctor checks the configuration", async (t) => {
    const { everturn, redeploy } = await startWithCommand(t);
    assert.match(await everturn.ok("doctor"), /^ok .*with the model anthropic:\S+\n$/);
    await redeploy({ config: { model: "anthropic:unheard-of" } });
    assert.match(await everturn.ok("doctor"), /warning .*no known price/);
    await redeploy({ config: { modle: "x" } });
    const { code, stdout } = await everturn.run(["doctor", "--json"]);
    assert.partialDeepStrictEqual(
      [code, JSON.parse(stdout)],
      [1, { ok: false, findings: [{ verdict: "problem" }] }],
    );
    assert.match(stdout, /modle/);
  });

  test("doctor rebuilds a checkpoint, and names what it cannot mend", async (t) => {
    const app = await startWithCommand(t);
    const { everturn, model, chat } = app;
    model.respond(() => "Hi");
    await chat.configure({ title: "Mine" });
    await chat.answer("Hello");
    const before = await chat.view();
    assert.match(await everturn.ok("doctor", "chat"), /ok +chat: 3 entries/);

    await damage(app, "UPDATE everturn_records_v1 SET value = 'x' WHERE key = 'c/00000'");
    assert.match(
      (await everturn.run(["doctor", "chat", "--dry-run"])).stdout,
      /problem +chat: the checkpoint cannot/,
    );
    assertRefused(await chat.request("GET"), 500, "unreadable");
    assert.match(await everturn.ok("doctor", "chat"), /repaired +chat: the checkpoint cannot be read/);
    assert.deepEqual(await chat.view(), before);
    assert.equal(await chat.answer("Again"), "Hi");

    await damage(
      app,
      "DELETE FROM everturn_entries_v1 WHERE id = 3; INSERT INTO everturn_records_v1 VALUES ('t/a', '{}')",
    );
    const checked = await everturn.run(["doctor", "chat"]);
    assert.match(
      checked.stdout,
      /problem +chat: the task 0+a .*is blocked.*\nproblem +chat: entry 3 is missing/,
    );
    assertFails(checked, 1, /2 problems remain/);
  });

  test("gc deletes what is idle, as its dry run said, and nothing that is needed", async (t) => {
    const app = await startWithCommand(t, { config: SCHEDULES });
    const { everturn, api } = app;
    await populate(app);
    for (const age of ["3", "3m", "0s", "soon"])
      assert.equal((await everturn.run(["gc", "--older-than", age])).code, 2);
    assert.match(await everturn.ok("gc", "--older-than", "3d"), /No conversation/);

    const dry = await everturn.json("gc", "--older-than", "1s", "--dry-run");
    assert.deepEqual(
      [ids(dry.deleted), ids(dry.kept.map((kept: any) => kept.conversation))],
      [["child", "grandparent", "idle", "parent"], IN_USE],
    );
    assert.equal((await listed(app)).length, 8);
    const report = await everturn.ok("gc", "--older-than", "1s");
    assert.match(report, /needed .*kept for its forks\n[^]*Deleted 4 conversations. 4 kept/);
    assert.deepEqual(await listed(app), IN_USE);
    assert.equal((await api.conversation("waiting").transcript())[0], "user: Words of needed");
    assert.equal(await app.rowsHold("Words of grandparent"), false);
  });

  test("gc goes through more conversations than one request takes", async (t) => {
    const { everturn, api } = await startWithCommand(t);
    await Promise.all(
      Array.from({ length: 105 }, (_, number) => api.conversation(`c${number}`).configure({})),
    );
    await sleep(1100);
    assert.equal((await everturn.json("gc", "--older-than", "1s")).deleted.length, 105);
  });

  test("retention_days reaches conversations from before it was set, and then needs no request", async (t) => {
    const app = await startWithCommand(t, { config: SCHEDULES });
    await populate(app);
    await app.redeploy({ config: { ...SCHEDULES, retention_days: 0 } });
    assertRefused(await app.chat.request("PUT", "", {}), 500, "bad_config", /retention_days.*above 0/);
    assert.equal((await listed(app)).length, 8);

    await app.redeploy({ config: { ...SCHEDULES, retention_days: SECOND_IN_DAYS } });
    await until(async () => String(await listed(app)) === String(IN_USE));
    await app.chat.answer("Soon forgotten");
    await app.worker.restart();
    await until(() => !app.filesHold("Soon forgotten"));
  });
});
