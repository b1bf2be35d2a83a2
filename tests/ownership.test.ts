// Nobody reaches, deletes or uses up what is not theirs.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { Dice } from "./chaos/dice.ts";
import {
  assertRefused,
  type Client,
  CONCURRENTLY,
  MODEL,
  pause,
  signIn,
  startApp,
  text,
  until,
  usage,
} from "./support/index.ts";

const aside = (content: string) => ({ content, append_only: true });
const statusOf = async (client: Client, id: string) => (await client.conversation(id).request("GET")).status;

async function mcp(client: Client, name: string, args: object): Promise<any> {
  const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name, arguments: args } };
  return (await client.request("POST", "/mcp", call, { accept: "application/json" })).body.result;
}

describe("a conversation", CONCURRENTLY, () => {
  test("is not a user's for a write that was refused, or for an earlier one of its id", async (t) => {
    const { api } = await startApp(t);
    const blank = (await signIn(api, "x", { conversation: "case" })).conversation("case");
    assertRefused(await blank.request("POST", "/messages", aside(" ")), 400, "invalid");
    await (
      await signIn(api, "x", { conversation: "reused" })
    )
      .conversation("reused")
      .post("/messages", aside("Mine"));
    await api.conversation("reused").delete();
    for (const id of ["case", "reused"]) await api.conversation(id).post("/messages", aside("The owner's"));

    assert.deepEqual((await api.request("DELETE", "/v1/users/x")).body, {
      deleted: 0,
      done: true,
      shared: [],
    });
    assert.deepEqual([await statusOf(api, "case"), await statusOf(api, "reused")], [200, 200]);
  });

  test("takes its tokens with it when it is deleted", async (t) => {
    const { api, worker } = await startApp(t);
    await api.conversation("case").configure({ tools: ["lookup"], max_cost_usd: 1 });
    const old = await signIn(api, "x", { conversation: "case" });
    await api.conversation("case").delete();
    await worker.restart();
    const attempts = async () => {
      for (const [method, route, body] of [
        ["POST", "/messages", aside("Hi")],
        ["PUT", "", {}],
        ["PUT", "/files/a", "a"],
        ["GET", "/events"],
        ["GET", ""],
      ] as const) {
        assertRefused(await old.conversation("case").request(method, route, body), 410, "gone");
      }
      assert.deepEqual((await old.request("GET", "/v1/conversations")).body.conversations, []);
    };
    await attempts();
    assert.equal(await statusOf(api, "case"), 404);

    await (
      await signIn(api, "y", { conversation: "case" })
    )
      .conversation("case")
      .post("/messages", aside("Private"));
    await attempts();
  });

  test("is not listed by a filter that is mistyped, repeated or empty", async (t) => {
    const { api, chat } = await startApp(t);
    await chat.configure({});
    for (const query of ["usr=x", "user=x&user=y", "user=", "limit=5&User=x"]) {
      assertRefused(await api.request("GET", `/v1/conversations?${query}`), 400, "invalid");
    }
    assertRefused(await chat.request("DELETE", "?dry_run=true"), 400, "invalid", /dry_run/);
    assert.equal(await statusOf(api, chat.id), 200);
  });
});

describe("an end user's allowance", CONCURRENTLY, () => {
  test("holds against 61 messages at once", async (t) => {
    const models = { [MODEL]: { price: { input: 0, output: 1000 }, max_output_tokens: 400 } };
    const { api, model } = await startApp(t, { config: { models, user_writes_per_minute: 100 } });
    model.respond(() => [text(["Sure", pause(200)]), usage({ output: 366 })]);
    const user = await signIn(api, "u");
    const answers = await Promise.all(
      Array.from({ length: 61 }, (_, n) => user.conversation(`u~${n}`).ask("Hi")),
    );

    assert.equal(model.requests.length, Math.ceil(5 / 0.366));
    assert.equal(answers.filter(({ reason }) => reason === "budget").length, 61 - model.requests.length);
  });

  test("pays for forks and MCP prompts, and not for what was refused", async (t) => {
    const { api } = await startApp(t, { config: { user_mib_per_day: 1 } });
    const [forker, prompter] = [await signIn(api, "a"), await signIn(api, "b")];
    const chat = forker.conversation("a~chat");
    await chat.post("/messages", { ...aside("Hi"), request_id: "r" });
    for (let count = 0; count < 5; count++) {
      assertRefused(
        await chat.request("POST", "/messages", { ...aside("x".repeat(500_000)), request_id: "r" }),
        409,
        "conflict",
      );
    }
    const forks = [];
    for (let n = 0; n < 8; n++) forks.push((await chat.request("POST", "/fork", { id: `a~${n}` })).status);
    assert.deepEqual(forks, [200, 200, 200, 200, 200, 200, 429, 429]);

    const { sessionId } = (await mcp(prompter, "pi_new_session", { cwd: "/" })).structuredContent;
    assert.ok(!(await api.conversation(sessionId).view()).extensions.includes("workspace"));
    const refused = await mcp(prompter, "pi_prompt", { sessionId, text: "x".repeat(1_100_000) });
    assert.match(refused.content[0].text, /1 MiB a day/);
  });

  test("bounds the objects that looking for missing ids creates", async (t) => {
    const { api, worker } = await startApp(t);
    const user = await signIn(api, "u");
    await user.conversation("u~real").configure({});
    const began = Date.now();
    for (let n = 0; n < 400; n++) await statusOf(user, `u~missing-${n}`);

    const objects = readdirSync(path.join(worker.dataDir, "Conversation")).filter((name) =>
      name.endsWith(".sqlite"),
    );
    assert.ok(objects.length < 65 + (2 * (Date.now() - began)) / 1000, `${objects.length} objects`);
    assert.equal(await statusOf(user, "u~real"), 200);
    assert.equal(await statusOf(await signIn(api, "other"), "other~missing"), 404);
  });
});

/** One life of an id, as the test expects it to be. */
interface Life {
  creator?: string;
  writers: Set<string>;
  said: string[];
}

interface Token {
  client: Client;
  user: string;
  only?: string;
  isOutlived: boolean;
}

const USERS = ["ann", "bob", "cy"];
const IDS = ["case", "room", ...USERS.flatMap((user) => [`${user}~a`, `${user}~b`])];
const SEEDS = Number(process.env.EVERTURN_SEEDS ?? 3);
const BUDGET_USD = 0.5;

describe("random users, tokens, forks, imports and deletions", CONCURRENTLY, () => {
  for (let seed = 0; seed < SEEDS; seed++) {
    test(`reach and spend only their own, with seed ${seed}`, async (t) => {
      const models = { [MODEL]: { price: { input: 0, output: 1000 }, max_output_tokens: 100 } };
      const config = { models, user_writes_per_minute: 10_000, budgets: { user: { daily_usd: BUDGET_USD } } };
      const { api, model, worker } = await startApp(t, { config });
      model.respond(() => [text("Sure"), usage({ output: 100 })]);
      const dice = new Dice(seed);
      const pick = dice.pick.bind(dice);
      const lives = new Map<string, Life>();
      const tokens: Token[] = [];
      const answered = new Map(USERS.map((user) => [user, 0]));
      // A deleted conversation that has forks holds on to its id.
      const isHeld = async (id: string) => (await statusOf(api, id)) === 410;
      const reaches = ({ user, only, isOutlived }: Token, id: string) =>
        only ? only === id && !isOutlived : id.startsWith(`${user}~`);
      const end = (id: string) => {
        if (lives.delete(id)) for (const token of tokens) token.isOutlived ||= token.only === id;
      };
      const begin = (id: string, life: Partial<Life> = {}) => {
        if (!lives.has(id)) lives.set(id, { writers: new Set(), said: [], ...life });
        return lives.get(id)!;
      };
      const mint = async (user: string, only?: string) => {
        tokens.push({
          client: await signIn(api, user, { conversation: only }),
          user,
          only,
          isOutlived: false,
        });
      };
      for (const user of USERS) await mint(user);

      for (let step = 0; step < 150; step++) {
        const token = pick(tokens);
        const near = () =>
          pick(IDS.filter((id) => dice.below(3) === 0 || id === token.only || id.startsWith(token.user)));
        const [id, other, words] = [near() ?? "case", near() ?? "room", `step ${step}`];
        const [chat, owners] = [token.client.conversation(id), api.conversation(id)];
        const expect = (isAllowed: boolean, { status }: { status: number }) => {
          assert.ok(
            status < 500 && status < 300 === isAllowed,
            `${words}: ${status} for ${token.user} (${token.only}) in ${id}`,
          );
          return isAllowed;
        };
        const say = async (content: string) => {
          const isAllowed = reaches(token, id) && content !== " " && !(await isHeld(id));
          const answer = await chat.request("POST", "/messages?wait=true", { content });
          if (!expect(isAllowed, answer)) return;
          const life = begin(id, { creator: token.only && token.user });
          life.said.push(content);
          if (token.only) life.writers.add(token.user);
          const isPaid = answered.get(token.user)! < BUDGET_USD / 0.1;
          assert.equal(answer.body.reason, isPaid ? undefined : "budget", words);
          answered.set(token.user, answered.get(token.user)! + Number(isPaid));
        };
        const actions = [
          () => mint(pick(USERS), pick(IDS)),
          () => say(words),
          () => say(words),
          () => say(words),
          () => say(" "),
          async () => expect(reaches(token, id) && lives.has(id), await chat.request("GET", "/entries")),
          async () =>
            (await isHeld(id)) || (await owners.post("/messages", aside(words)), begin(id).said.push(words)),
          async () => {
            if (lives.has(other) || (await isHeld(other))) return;
            const isAllowed = reaches(token, id) && reaches(token, other) && lives.has(id);
            if (expect(isAllowed, await chat.request("POST", "/fork", { id: other })))
              begin(other, { said: [...lives.get(id)!.said] });
          },
          async () => {
            if (!lives.has(id) || lives.has(other) || (await isHeld(other))) return;
            await api.conversation(other).post("/import", await owners.export());
            await api.conversation(other).post("/resume");
            begin(other, { said: [...lives.get(id)!.said] });
          },
          async () => expect(reaches(token, id) && !token.only, await chat.request("DELETE")) && end(id),
          async () => (dice.below(3) > 0 ? (await owners.delete(), end(id)) : worker.restart()),
          async () => {
            if (dice.below(3) > 0) return;
            const { user } = token;
            for (const [it, life] of lives) if (it.startsWith(`${user}~`) || life.creator === user) end(it);
            const { shared } = (await api.request("DELETE", `/v1/users/${user}`)).body;
            const kept = [...lives].filter(([, life]) => life.writers.delete(user)).map(([it]) => it);
            assert.deepEqual(shared.toSorted(), kept.toSorted(), words);
            answered.set(user, 0);
          },
        ];
        await pick(actions)();
      }

      for (const id of IDS) {
        assert.equal((await statusOf(api, id)) === 200, lives.has(id), id);
        const said = lives.has(id) ? await api.conversation(id).entries("user") : [];
        assert.deepEqual(
          said.map(({ content }) => content[0].text),
          lives.get(id)?.said ?? [],
          id,
        );
      }
      for (const [user, count] of answered) {
        await until(
          async () =>
            Math.abs((await api.request("GET", `/v1/users/${user}`)).body.today.usd - count * 0.1) < 1e-9,
        );
      }
    });
  }
});
