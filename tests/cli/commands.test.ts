// The commands that do one thing and end.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { type AddressInfo, connect } from "node:net";
import path from "node:path";
import { describe, test } from "node:test";
import { createServer } from "node:tls";
import { startMcp, startWith, tool } from "../mcp/support/mcp-server.ts";
import {
  CONCURRENTLY,
  gate,
  inTurn,
  quotaExhausted,
  stall,
  text,
  TOKEN,
  toolCall,
  until,
  waitFor,
} from "../support/index.ts";
import { assertFails, commandFor, startWithCommand } from "./support.ts";

describe("the everturn command", CONCURRENTLY, () => {
  test("ask prints one answer, reads a pipe, and can be repeated", async (t) => {
    const { everturn, model } = await startWithCommand(t);
    model.respond(({ lastUserText }) => `Re: ${lastUserText}`);
    assert.equal(await everturn.ok("ask", "two", "words"), "Re: two words\n");
    const piped = await everturn.run(["ask", "Sum up"], { input: "\ufeffa log\r\n" });
    assert.deepEqual(piped, { code: 0, stdout: "Re: Sum up\n\na log\n", stderr: "" });

    const again = () => everturn.json("ask", "-c", "a b/c", "--request-id", "r", "--title", "Mine", "hi");
    const answer = await again();
    assert.partialDeepStrictEqual(answer, { conversation: "a b/c", status: "done", text: "Re: hi" });
    assert.deepEqual([await again(), model.requests.length], [answer, 3]);

    assertFails(await everturn.run(["ask"]), 2, /give a question/);
    assertFails(
      await everturn.run(["ask"], { input: Buffer.from("é", "utf16le").reverse() }),
      1,
      /not UTF-8/,
    );
    assertFails(await everturn.run(["ask"], { input: "x".repeat(3e6) }), 1, /over the limit/);
  });

  test("ask says by its exit code why there is no answer", async (t) => {
    const { everturn, model, chat } = await startWithCommand(t);
    model.respond(inTurn(quotaExhausted(), [toolCall("refund")], [text("Hm"), stall()]));
    assertFails(await everturn.run(["ask", "hi"]), 6, /usage limits/);
    assertFails(await everturn.run(["ask", "-c", "held", "hi"]), 7, /approval: everturn resume held/);
    assertFails(await everturn.run(["ask", "-c", "held", "more"]), 7, /queued behind/);

    const asking = everturn.start(["ask", "-c", "chat", "hi"]);
    asking.child.stdin.end();
    await until(() => model.requests.length === 3);
    asking.child.kill("SIGINT");
    assertFails(await asking.ended, 130, /stopped/);
    assert.equal((await chat.view()).status, "idle");
  });

  test("ask outlasts a restart of the Worker", async (t) => {
    const { everturn, model, worker } = await startWithCommand(t);
    const restarted = gate();
    model.respond(() => [waitFor(restarted), text("Still here")]);
    const answer = everturn.ok("ask", "hi");
    await until(() => model.requests.length === 1);
    await worker.restart();
    restarted.open();
    assert.equal(await answer, "Still here\n");
  });

  test("nothing that a model or a user wrote is printed as a control sequence", async (t) => {
    const { everturn, model, chat } = await startWithCommand(t);
    const hostile = "\x1b]52;c;aGk=\x07\x1b[2J\x9b31m\rover\u202e";
    model.respond(({ lastUserText }) =>
      lastUserText === "hi" ? hostile : [toolCall("refund", { id: hostile })],
    );
    const printed = [await everturn.ok("ask", "hi"), await everturn.ok("ask", "hi", "--json")];
    assert.equal(JSON.parse(printed[1]).text, hostile);
    await chat.ask(hostile);
    for (const args of [["list"], ["show", "chat"], ["resume", "chat"], ["show", hostile.slice(-5)]]) {
      for (const json of [[], ["--json"]]) {
        const { stdout, stderr } = await everturn.run([...args, ...json]);
        printed.push(stdout + stderr);
      }
    }
    // oxlint-disable-next-line no-control-regex
    for (const output of printed) assert.doesNotMatch(output, /[\0-\t\v-\x1f\x7f-\x9f\u202e]/);
  });

  test("lists, shows, forks, pauses and deletes", async (t) => {
    const { everturn, model, chat, api } = await startWithCommand(t);
    model.respond(inTurn("One", [toolCall("refund", { id: "7" })]));
    await chat.answer("First words");
    await chat.ask("Refund it");
    const shown = await everturn.ok("show", "chat");
    assert.match(shown, /Status +waiting\n[^]*Approval +refund {"id":"7"}/);
    assert.match(
      shown,
      /CACHE HITS.*\nanthropic:\S+ +\d+ +\d+ \(\d+%\) +\d+ +\$0\.\d{4}\n[^]*everturn\.run +waiting/,
    );
    assert.deepEqual(await everturn.json("show", "chat"), {
      ...(await chat.view()),
      tasks: await chat.tasks(),
    });
    assert.equal(await everturn.ok("stop", "chat"), "chat is idle\n");

    const fork = (await everturn.ok("fork", "chat", "--at", "3", "--tools", "lookup")).trim();
    assert.partialDeepStrictEqual(await api.conversation(fork).view(), {
      parent: { at: 3 },
      tools: ["lookup"],
    });
    assert.match(await everturn.ok("list"), /^ID +STATUS.*\n(.*\n)?chat .*First words\n/);
    assert.equal((await everturn.json("list", "-n", "1")).conversations.length, 1);

    assert.equal(await everturn.ok("pause", "chat"), "chat is paused\n");
    assert.equal((await everturn.json("unpause", "chat")).status, "idle");
    assertFails(await everturn.run(["delete", fork, "typo", "chat"]), 5, /no conversation typo\n/);
    assert.deepEqual((await everturn.json("list", "--all")).conversations, []);
    const missing = await everturn.run(["show", "chat", "--json"]);
    assert.deepEqual([missing.code, JSON.parse(missing.stderr).error.code], [5, "not_found"]);
  });

  test("an end user's token reaches only what is theirs", async (t) => {
    const { everturn, model, chat } = await startWithCommand(t);
    model.respond(() => "Hi");
    await chat.answer("Hello");
    const env = { EVERTURN_TOKEN: (await everturn.ok("token", "ann", "--ttl", "10m")).trim() };
    assert.match(
      JSON.parse((await everturn.run(["ask", "hi", "--json"], { env })).stdout).conversation,
      /^ann~/,
    );
    const [{ id }] = (await everturn.json("list", "--user", "ann")).conversations;
    for (const args of [
      ["show", "chat"],
      ["export", id],
      ["import", "-", id],
      ["doctor"],
      ["gc", "--older-than=1s"],
    ]) {
      assertFails(await everturn.run(args, { env }), 4, /token/);
    }
  });

  test("finds the local Worker and its token, and sends that token nowhere else", async (t) => {
    const { everturn, worker } = await startWithCommand(t);
    const unset = { EVERTURN_URL: undefined, EVERTURN_TOKEN: undefined };
    const cwd = path.join(everturn.dir, ".wrangler");
    mkdirSync(cwd);
    writeFileSync(path.join(cwd, "everturn-url"), worker.url);
    assertFails(await everturn.run(["list"], { cwd, env: unset }), 4, /there is no token/);
    writeFileSync(path.join(everturn.dir, ".dev.vars"), `\ufeffEVERTURN_TOKEN="${TOKEN}"\r\n`);
    assert.equal((await everturn.run(["list"], { cwd, env: unset })).code, 0);
    // It is refused before any connection is made.
    const remote = await everturn.run(["list", "--url", "https://worker.invalid"], { cwd, env: unset });
    assertFails(remote, 4, /there is no token/);

    assertFails(await everturn.run(["list", "--token", "wrong"]), 4, /not valid/);
    assertFails(await everturn.run(["list", "--url", "127.0.0.1"]), 2, /not a Worker's URL/);
    await worker.kill();
    assertFails(await everturn.run(["ask", "hi"]), 3, /npm start/);
  });

  test("speaks HTTPS and WSS, to a certificate that the system trusts", async (t) => {
    const { everturn, worker, model } = await startWithCommand(t);
    model.respond(() => "Over TLS");
    const [key, cert] = ["key.pem", "cert.pem"].map((name) => path.join(everturn.dir, name));
    const request = "req -x509 -nodes -newkey rsa:2048 -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
    const leaf = ["-addext", "basicConstraints=CA:false", "-keyout", key, "-out", cert];
    execFileSync("openssl", [...request.split(" "), ...leaf], { stdio: "ignore" });
    const proxy = createServer({ key: readFileSync(key), cert: readFileSync(cert) }, (outer) => {
      const inner = connect(worker.port, "127.0.0.1").on("error", () => outer.destroy());
      outer
        .on("error", () => inner.destroy())
        .pipe(inner)
        .pipe(outer);
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    t.after(() => void proxy.close());
    const url = ["--url", `https://127.0.0.1:${(proxy.address() as AddressInfo).port}`];
    assertFails(await everturn.run(["list", ...url]), 3, /certificate/);
    const chat = await everturn.run(["chat", ...url], { input: "hi", env: { SSL_CERT_FILE: cert } });
    assert.match(chat.stdout, /Over TLS/, chat.stderr);
  });

  test("mcp lists servers, chooses for a conversation, and shows errors", async (t) => {
    const mcp = await startMcp(t, 2025, [tool("search"), tool("close")]);
    const broken = await startMcp(t, 2025, []);
    broken.intercept = () => new Response("down", { status: 500 });
    const app = await startWith(t, {
      issues: { url: mcp.url, enabled: false },
      broken: { url: broken.url, enabled: false },
    });
    const everturn = commandFor(t, app);
    app.model.respond(() => "Hi");
    assert.match(
      await everturn.ok("mcp", "list", "--refresh"),
      /broken +failing +0 .*500.*\nissues +ready +2/,
    );
    assert.match(await everturn.ok("mcp", "logs", "broken"), /ago: .*500/);
    assert.match((await everturn.run(["doctor"])).stdout, /problem +the MCP server broken is failing/);

    assertFails(await everturn.run(["mcp", "use", "chat", "issues"]), 5, /no such conversation/);
    await app.chat.configure({});
    await everturn.ok("mcp", "use", "chat", "issues", "--tools", "search");
    await app.chat.answer("Hello");
    assert.deepEqual(app.offered(), ["issues__search"]);
    await everturn.ok("mcp", "off", "chat", "issues");
    await app.chat.answer("Hello");
    assert.match(await everturn.ok("mcp", "list", "chat"), /issues +ready +2 +off/);
    assertFails(await everturn.run(["mcp", "logs", "typo"]), 5, /typo/);
  });
});
