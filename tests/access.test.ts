// Nothing is open without the right token. The routes are those of docs/openapi.yaml, so a new one is tried too.

import assert from "node:assert/strict";
import { describe, test, type TestContext } from "node:test";
import {
  assertRefused,
  Client,
  CONCURRENTLY,
  signIn,
  SocketWatcher,
  startApp,
  TOKEN,
  until,
} from "./support/index.ts";
import { type Operation, operations } from "./support/openapi.ts";

const VICTIM = "ann~private";
const WORDS = "The safe's code is 1234";
const RIGHTS = ["read", "write", "approve", "signal"];
const ID = "0".repeat(28);

/** Path parameters that name the victim's things. Any other is "r". */
const PARAMETERS: Record<string, string> = { id: VICTIM, user: "ann", child: "1", task: ID, approval: ID };

/** Bodies for the routes that read theirs to learn what is asked for. */
const BODIES: Record<string, unknown> = {
  "POST /v1/chat": {
    id: VICTIM,
    messages: [{ id: "m", role: "user", parts: [{ type: "text", text: "Hi" }] }],
  },
  "POST /v1/conversations/{id}/fork": { id: "bob~copy" },
  "POST /v1/tokens": { user: "ann" },
  "POST /mcp": { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: "pi_list_sessions" } },
};

/** These name no conversation, and answer with what the token itself reaches. */
const ABOUT_THE_CALLER = ["GET /v1/conversations", "GET /v1/me", "POST /mcp"];

const isSigned = ({ security }: Operation) => security?.some((scheme) => "slack" in scheme);

function pathOf({ name, parameters }: Operation): string {
  const value = (key: string) => encodeURIComponent(PARAMETERS[key] ?? "r");
  const required = parameters.filter((parameter) => parameter.in === "query" && parameter.required);
  const query = required.map((parameter) => `${parameter.name}=${value(parameter.name)}`).join("&");
  return name.split(" ")[1].replaceAll(/{(\w+)}/g, (_, key) => value(key)) + (query && `?${query}`);
}

function send(client: Client, operation: Operation) {
  const [method] = operation.name.split(" ");
  return client.request(
    method,
    pathOf(operation),
    method === "GET" ? undefined : (BODIES[operation.name] ?? {}),
  );
}

async function assertNoSocket(client: Client, status: RegExp): Promise<void> {
  for (const operation of operations.filter(({ responses }) => "101" in responses)) {
    await assert.rejects(SocketWatcher.open(client.server.url + pathOf(operation), client.headers), status);
  }
}

async function startWithVictim(t: TestContext) {
  const app = await startApp(t);
  const victim = app.api.conversation(VICTIM);
  await victim.answer(WORDS, { request_id: "r" });
  await victim.put("/files/r", WORDS);
  const before = await victim.view();
  const assertUntouched = async () => {
    assert.deepEqual(await victim.view(), before);
    assert.equal(app.model.requests.length, 1);
  };
  return { ...app, assertUntouched };
}

const asProtocols = (token: string) => ["everturn", `bearer.${Buffer.from(token).toString("base64url")}`];

describe("every route", CONCURRENTLY, () => {
  test("refuses a missing or wrong token", async (t) => {
    const { worker, assertUntouched } = await startWithVictim(t);
    for (const token of [undefined, "", "wrong", TOKEN.slice(0, -1), `${TOKEN}x`]) {
      const stranger = new Client(worker, token);
      for (const operation of operations) assertRefused(await send(stranger, operation), 401, "unauthorized");
      await assertNoSocket(stranger, /401/);
    }
    await assertUntouched();
  });

  test("refuses an expired token", async (t) => {
    const { api, assertUntouched } = await startWithVictim(t);
    const expired = await signIn(api, "ann", { rights: RIGHTS, ttl_seconds: 1 });
    await until(async () => (await expired.request("GET", "/v1/me")).status !== 200);
    for (const operation of operations) {
      const code = isSigned(operation) ? "unauthorized" : "token_expired";
      assertRefused(await send(expired, operation), 401, code);
    }
    await assertNoSocket(expired, /401/);
    await assertUntouched();
  });

  for (const [whose, user, conversation] of [
    ["another conversation's", "ann", "ann~other"],
    ["another user's", "bob", undefined],
  ] as const) {
    test(`shows and changes nothing for ${whose} token`, async (t) => {
      const { api, assertUntouched } = await startWithVictim(t);
      const other = await signIn(api, user, { conversation, rights: RIGHTS });
      for (const operation of operations) {
        // A user's chat ids are always taken as their own, which ai-sdk/access.test.ts shows.
        if (!conversation && operation.name.includes(" /v1/chat")) continue;
        // Those that are only a WebSocket are tried as one below.
        if ("101" in operation.responses && !("200" in operation.responses)) continue;
        const { status, body } = await send(other, operation);
        const expected = isSigned(operation) ? 401 : ABOUT_THE_CALLER.includes(operation.name) ? 200 : 403;
        assert.equal(status, expected, `${operation.name}: ${JSON.stringify(body)}`);
        if (status === 200) assert.doesNotMatch(JSON.stringify(body), RegExp(`${VICTIM}|${WORDS}`));
      }
      await assertNoSocket(other, /403/);
      await assertUntouched();
    });
  }

  for (const [state, EVERTURN_TOKEN] of [
    ["unset", undefined],
    ["blank", " \n"],
    ["short enough to guess", "undefined"],
  ]) {
    test(`says how to set the Worker's own token while that is ${state}`, async (t) => {
      const { worker } = await startApp(t, { vars: { EVERTURN_TOKEN } });
      for (const token of [undefined, "", "undefined"]) {
        for (const operation of operations) {
          const answer = await send(new Client(worker, token), operation);
          assertRefused(answer, 503, "not_configured", /wrangler secret put EVERTURN_TOKEN/);
        }
      }
    });
  }
});

test("a socket may bring its token as a subprotocol, but not in the URL", async (t) => {
  const { worker } = await startApp(t);
  const chat = new Client(worker).conversation();
  await assert.rejects(chat.socket("", asProtocols("wrong")), /401/);
  await assert.rejects(chat.socket("", ["everturn", "bearer.!"]), /401/);
  await assert.rejects(chat.socket(`?token=${TOKEN}`), /401/);

  const watcher = await chat.socket("", asProtocols(TOKEN));
  watcher.send({ type: "submit", content: "Hello" });
  assert.equal(watcher.socket.protocol, "everturn");
  assert.equal((await watcher.nextOf("settled")).submission.text, "Hello");
});
