// docs/openapi.yaml against the Rust source, and against real traffic.

import assert from "node:assert/strict";
import { createHmac } from "node:crypto";
import { globSync, readFileSync } from "node:fs";
import path from "node:path";
import { describe, test } from "node:test";
import { CLIENT_TOOLS, Page } from "./ai-sdk/page.ts";
import {
  type App,
  assertRefused,
  Client,
  gate,
  httpError,
  inTurn,
  MODEL,
  signIn,
  SocketWatcher,
  stall,
  startApp,
  streamError,
  text,
  thinking,
  TOKEN,
  toolCall,
  until,
  waitFor,
} from "./support/index.ts";
import { assertFits, CheckedServer, document, operations, validity } from "./support/openapi.ts";
import { png } from "./support/pictures.ts";

const { schemas } = document.components;
const root = path.join(import.meta.dirname, "..");
const source = (file: string) => readFileSync(path.join(root, file), "utf8");
const captures = (code: string, pattern: RegExp) => [...code.matchAll(pattern)].map((match) => match[1]);
const sorted = (items: Iterable<string>) => [...new Set(items)].toSorted();
const ref = (name: string) => ({ $ref: `#/components/schemas/${name}` });
const typesOf = (union: any): string[] =>
  union.oneOf.flatMap(({ properties: { type } }: any) => type.enum ?? type.const);

/** The lines of a struct's or an enum's body. */
function bodyOf(file: string, name: string): string {
  return RegExp(`^pub (?:struct|enum) ${name}\\b.* \\{\\n([^]*?)^\\}`, "m").exec(source(file))![1];
}

describe("the OpenAPI file", () => {
  test("is valid OpenAPI 3.1", () => {
    assert.deepEqual(validity, { valid: true });
    assert.match(document.openapi, /^3\.1\./);
  });

  test("says of each object whether it can have other fields", () => {
    JSON.stringify(document, (_, node) => {
      if (node?.properties && [node.type].flat().includes("object")) {
        assert.ok("additionalProperties" in node || "unevaluatedProperties" in node, JSON.stringify(node));
      }
      return node;
    });
    assertFits(ref("Event"), { type: "delta", text: "" });
    assert.throws(() => assertFits(ref("Event"), { type: "delta", text: "", more: 1 }), /unevaluated/);
  });

  test("has exactly the router's routes and query parameters", () => {
    const router = source("cloudflare/src/front/route.rs");
    const arms = (code: string, base: string) =>
      [...code.matchAll(/\("([A-Z]+)", \[(.*?)]\)/g)].map(([, method, segments]) => {
        const steps = captures(segments, /("[^"]*"|\w+)/g).map((step) =>
          step[0] === '"' ? JSON.parse(step) : "{}",
        );
        return `${method} ${[base, ...steps].join("/")}`;
      });
    const [top, ofConversation] = router.split("fn operation(");
    const slack = captures(source("cloudflare/src/slack/mod.rs"), /"(slack\/\w+)" =>/g).map(
      (route) => `POST /${route}`,
    );
    assert.deepEqual(
      sorted(operations.map(({ name }) => name.replaceAll(/{\w+}/g, "{}"))),
      sorted([...arms(top, ""), ...arms(ofConversation, "/v1/conversations/{}"), ...slack]),
    );
    const inQuery = operations.flatMap(({ parameters }) => parameters.filter((it) => it.in === "query"));
    assert.deepEqual(
      sorted(inQuery.map(({ name }) => name)),
      sorted(captures(router, /self\s*\.(?:parameter|text)\("(\w+)"/g)),
    );
  });

  // Traffic shows an optional field only when it is set.
  test("has every field and variant of the Rust types", () => {
    const structs = {
      "src/settings.rs": ["Settings:SettingsFields"],
      "src/conversation/view.rs": ["View", "Parent"],
      "src/conversation/snapshot.rs": ["Snapshot", "InFlight"],
      "src/conversation/tasks.rs": ["TaskView:Task"],
      "src/entry.rs": ["Entry"],
      "src/fork/files.rs": ["FileInfo:File"],
      "src/block.rs": ["Call:CallBlock", "Image:ImageBlock"],
      "src/model/request.rs": ["Prompt"],
      "src/model/usage.rs": ["Usage"],
      "src/agent/approval.rs": ["Approval"],
      "src/agent/submission.rs": ["Submission"],
      "extensions/src/schedule.rs": ["Schedule"],
      "cloudflare/src/front/users.rs": ["TokenRequest"],
      "cloudflare/src/object/bodies.rs": ["Message:MessageFields", "Reset", "Rewind", "Compact", "Decide"],
    };
    for (const [file, names] of Object.entries(structs)) {
      for (const [struct, schema = struct] of names.map((name) => name.split(":"))) {
        const unflattened = bodyOf(file, struct).replaceAll(/#\[serde\(flatten\)]\n.*/g, "");
        const described = Object.keys(schemas[schema].properties).filter((field) => field !== "type");
        assert.deepEqual(
          sorted(described),
          sorted(captures(unflattened, /^ {4}(?:pub )?([a-z]\w*):/gm)),
          struct,
        );
      }
    }
    const enums: [string, string, unknown[]][] = [
      ["src/event.rs", "Event", typesOf(schemas.Change)],
      ["src/error.rs", "ErrorCode", schemas.ErrorCode.enum],
      ["src/entry.rs", "EntryKind", [...schemas.Entry.properties.kind.anyOf[0].enum, "custom"]],
      ["src/conversation/view.rs", "Status", schemas.Status.enum],
      ["src/conversation/tasks.rs", "TaskStatus", schemas.Task.properties.status.enum],
      ["src/agent/submission.rs", "Progress", schemas.Submission.properties.status.enum],
      ["src/agent/input.rs", "WhenBusy", schemas.MessageFields.properties.when_busy.enum.filter(Boolean)],
      ["src/model/response.rs", "Stop", schemas.Stop.enum],
      ["src/model/request.rs", "Thinking", schemas.SettingsFields.properties.thinking.enum.filter(Boolean)],
      ["cloudflare/src/access/mod.rs", "Right", schemas.Rights.items.enum],
    ];
    for (const [file, name, described] of enums) {
      const variants = captures(bodyOf(file, name), /^ {4}([A-Z]\w*)/gm);
      const snake = variants.map((variant) => variant.replaceAll(/\B[A-Z]/g, "_$&").toLowerCase());
      assert.deepEqual(sorted(described.map(String)), sorted(snake), name);
    }
    const host = globSync("cloudflare/src/**/*.rs", { cwd: root }).map(source).join("");
    const codes = captures(host, /(?:Refusal|Self)::new\(\s*\d{3},\s*"(\w+)"/g);
    assert.ok(codes.includes("forbidden"));
    for (const code of codes) assertFits(ref("Refusal"), { code, message: "" });
  });

  test("describes the traffic of every operation", async (t) => {
    const app = await startApp(t, {
      config: ({ tools }) => ({
        ...CLIENT_TOOLS,
        thinking: "low",
        extensions: ["subagent", "schedule"],
        user_writes_per_minute: 2,
        mcp: { issues: { url: tools.url("mcp"), enabled: false } },
        slack: { signing_secret: "signing-secret", bot_token: "xoxb-test", api_url: tools.url("slack") },
      }),
    });
    const server = new CheckedServer(app.worker);
    const api = new Client(server, TOKEN);
    const picture = await png("red");

    await converse({ ...app, api, chat: api.conversation() }, server, picture);
    await useChat({ ...app, api }, picture);
    await manageUsers(api);
    await useProject({ ...app, api });
    await speakMcp(api);
    await dialAsMachine(api, server);
    await keepUp(api);
    await callAsSlack(new Client(server));
    const stranger = new Client(server);
    for (const { name } of operations) {
      const [method, template] = name.split(" ");
      assertRefused(await stranger.request(method, template.replaceAll(/{\w+}/g, "1")), 401, "unauthorized");
    }

    const described = operations.flatMap(({ name, responses }) =>
      Object.keys(responses).map((status) => `${name} ${status}`),
    );
    assert.deepEqual(sorted(server.seen), sorted(described));
    // No tool of the app's reports progress.
    const types = ["snapshot", ...typesOf(schemas.Change), ...typesOf(schemas.Chunk)];
    assert.deepEqual(sorted([...server.events.map(({ type }) => type), "tool_output"]), sorted(types));
  });
});

async function converse({ api, chat, model }: App, server: CheckedServer, picture: Buffer): Promise<void> {
  await chat.configure({
    model: MODEL,
    instructions: "Be brief.",
    max_turns: 9,
    max_cost_usd: 50,
    title: null,
  });
  const socket = await chat.socket();
  server.seen.add("GET /v1/conversations/{id}/events 101");
  const streamed = api.server.fetch("/v1/conversations/watched/events?after=0", { headers: api.headers });
  const watched = api.conversation("watched");
  await until(() => server.seen.has("GET /v1/conversations/{id}/events 200"));
  await watched.configure({
    project: "p",
    environment: "e",
    budgets: ["team"],
    tools: ["refund", "locate", "subagent"],
  });

  const childSeen = gate();
  model.respond(
    inTurn(
      [thinking("Hm"), text("Asking"), toolCall("refund")],
      [toolCall("locate"), toolCall("locate"), toolCall("locate", "{bad")],
      [toolCall("subagent", { task: "Work" })],
      [text(["Working", waitFor(childSeen)])],
      "Done",
    ),
  );
  const content = [
    { type: "text", text: "Go" },
    { type: "image", data: picture.toString("base64") },
  ];
  const submission = await watched.ask(content, { request_id: "first", author: "A" });
  await watched.wait(submission);
  await watched.post(`/approvals/${(await watched.view()).approvals[0].id}`, {
    approved: false,
    reason: "No",
  });
  const { documents } = await watched.viewWhen(
    (view) => Object.keys(view.documents.client_calls ?? {}).length === 2,
  );
  await watched.tasks();
  const webhook = await signIn(api, "hook", { conversation: "watched", rights: ["signal"] });
  const [one, two] = Object.keys(documents.client_calls).map(
    (task) => `/tasks/${task}/signals/client_result`,
  );
  await watched.post(one, { output: "Oslo" });
  await webhook.conversation("watched").post(two, { error: "No GPS" });
  await until(async () => {
    const late = await watched.socket();
    const snapshot = await late.nextOf("snapshot");
    late.close();
    assertFits(ref("ServerFrame"), snapshot);
    return snapshot.in_flight.some((output: any) => output.text);
  });
  childSeen.open();
  assert.equal((await watched.wait(submission)).text, "Done");
  await watched.get("/children/1");
  await watched.get("/children/1/entries?after=0&before=9&limit=5");

  await watched.post("/pause");
  const queued = await watched.submit("Later", { when_busy: "follow_up" });
  await watched.post("/abort");
  await watched.wait(queued);
  await watched.post("/resume");
  await watched.put("/schedules/daily", { prompt: "Report", cron: "0 9 1 1 *", time_zone: "Europe/Oslo" });
  await watched.post(
    `/tasks/${(await watched.tasks()).find(({ name }) => name === "schedule:daily").id}/abort`,
  );
  await watched.put("/schedules/once", { prompt: "Report", in_seconds: 3600 });
  await watched.delete("/schedules/once");
  await watched.put("/files/data%2Fa.json", { a: 1 });
  assert.equal((await watched.get("/files?directory=data")).files[0].path, "/data/a.json");
  await watched.get("/files/data%2Fa.json");
  await watched.delete("/files/data%2Fa.json");
  await watched.post("/compact", { focus: "Money" });
  await until(async () => (await watched.tasks()).every(({ kind }) => kind !== "everturn.compaction"));
  await watched.post("/rewind", { to: 2, request_id: "back" });
  await watched.post("/reset", { note: "Afresh" });
  model.respond(() => httpError(401));
  await watched.ask("Fail");
  await watched.entries();
  await watched.fork("fork", { at: 1, title: "Fork" });
  const { body } = await api.request("GET", "/v1/conversations?limit=1");
  await api.request("GET", `/v1/conversations?cursor=${body.next}`);
  await watched.delete();
  await streamed;
  assertRefused(await watched.request("GET"), 410, "gone");

  model.respond(() => [text(["Half", stall()])]);
  const send = (frame: object) => (assertFits(ref("ClientFrame"), frame), socket.send(frame));
  send({ type: "submit", content: "Hello", request_id: "over-socket" });
  await socket.nextOf("delta");
  send({ type: "abort" });
  await socket.nextOf("settled");
  send({ type: "submit", content: "Other", request_id: "over-socket" });
  await socket.nextOf("error");
  assert.ok(socket.all.some(({ type }) => type === "accepted"));
  for (const frame of socket.all) assertFits(ref("ServerFrame"), frame);
}

async function useChat({ api, model }: App, picture: Buffer): Promise<void> {
  const calls = [toolCall("refund"), toolCall("locate"), toolCall("lookup"), toolCall("unknown")];
  model.respond(
    inTurn([text("Wrong"), streamError()], [thinking("Hm"), text("Right"), ...calls], httpError(401), [
      stall(),
    ]),
  );
  const page = new Page(api, { id: "ui", sendAutomaticallyWhen: undefined });
  const url = `data:image/png;base64,${picture.toString("base64")}`;
  await page.sendMessage({ text: "Go", files: [{ type: "file", mediaType: "image/png", url }] });
  await page.history("?limit=2");
  await page.resumeStream();
  await page.decide(page.tools[0], false, "No");
  await page.addToolOutput({ tool: "locate", toolCallId: page.tools[1].toolCallId, output: "Oslo" });
  await page.sendMessage();
  assert.match(page.error!.message, /401/);
  await page.history("?before=99");

  const requests = model.requests.length;
  const regenerated = page.regenerate();
  await until(() => model.requests.length > requests);
  await page.route("POST", "stop");
  await regenerated;
  assert.ifError(page.error);
  await page.route("GET", "stream");
}

async function manageUsers(api: Client): Promise<void> {
  const user = await signIn(api, "u1", { ttl_seconds: 600, daily_budget_usd: 1 });
  for (const client of [api, user]) await client.request("GET", "/v1/me");
  await until(
    async () => (await user.conversation("u1~a").request("PUT", "", { title: "Mine" })).status === 429,
  );
  await api.request("GET", "/v1/conversations?user=u1");
  await api.request("GET", "/v1/users/u1");
  await api.request("DELETE", "/v1/users/u1");
}

async function useProject({ api, model }: App): Promise<void> {
  model.respond(inTurn([toolCall("remember", { text: "A fact" })], "Done"));
  await api.conversation("member").configure({ project: "p" });
  await api.conversation("member").answer("Go");
  const { notes } = (await api.request("GET", "/v1/projects/p")).body;
  for (const item of [`/notes/${notes[0].id}`, "/summaries/member", ""]) {
    await api.request("DELETE", `/v1/projects/p${item}`);
  }
}

async function keepUp(api: Client): Promise<void> {
  const file = await (
    await api.server.fetch("/v1/conversations/chat/export", { headers: api.headers })
  ).text();
  const copy = api.conversation("copy");
  const { next } = await copy.post("/import?more=true", file.slice(0, 99));
  await copy.post(`/import?cursor=${next}`, file.slice(99));
  await copy.post("/doctor", { repair: true });
  await api.request("GET", "/v1/doctor");
  const sweep = () => api.request("POST", "/v1/gc", { older_than_seconds: 1, dry_run: true });
  await until(async () => (await sweep()).body.kept.length > 0);
}

async function speakMcp(api: Client): Promise<void> {
  const send = (message: object) => api.request("POST", "/mcp", { jsonrpc: "2.0", ...message });
  await send({ method: "notifications/initialized" });
  assert.ok((await send({ id: 1, method: "tools/list" })).body.result.tools);
  assert.equal((await api.request("POST", "/mcp", "{")).status, 400);
  await api.request("GET", "/v1/mcp");
  await api.request("POST", "/v1/mcp/issues/refresh");
  await api.conversation().put("/mcp/issues", { read_only: true });
  await api.conversation().get("/mcp");
}

async function dialAsMachine({ headers }: Client, server: CheckedServer): Promise<void> {
  for (const route of ["/v1/attach", "/v1/conversations/{id}/attach"]) {
    await SocketWatcher.open(server.url + route.replace("{id}/attach", "chat/attach?process=1"), headers, []);
    server.seen.add(`GET ${route} 101`);
  }
}

async function callAsSlack(slack: Client): Promise<void> {
  const bodies = {
    "/slack/events": JSON.stringify({ type: "url_verification", challenge: "c" }),
    "/slack/interactions": String(
      new URLSearchParams({ payload: JSON.stringify({ type: "block_actions" }) }),
    ),
  };
  for (const [route, body] of Object.entries(bodies)) {
    const timestamp = String(Math.floor(Date.now() / 1000));
    const digest = createHmac("sha256", "signing-secret").update(`v0:${timestamp}:${body}`).digest("hex");
    await slack.request("POST", route, body, {
      "x-slack-request-timestamp": timestamp,
      "x-slack-signature": `v0=${digest}`,
    });
  }
}
