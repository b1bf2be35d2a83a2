// examples/react in Chromium, with its backend and the Worker on different origins.

import assert from "node:assert/strict";
import type { AddressInfo } from "node:net";
import { describe, test, type TestContext } from "node:test";
import { chromium } from "playwright-core";
import { serve } from "../../examples/react/server.ts";
import { findChromium, NO_CHROMIUM } from "../../scripts/lib/chromium.ts";
import {
  atEnd,
  Client,
  gate,
  inTurn,
  PATIENCE_MS,
  stall,
  startApp,
  text,
  TOKEN,
  toolCall,
  until,
  waitFor,
} from "../support/index.ts";
import { IN_CHROMIUM } from "../web/browser.ts";

async function openExample(t: TestContext, tokenSeconds?: number) {
  const app = await startApp(t);
  const server = await serve({ everturnUrl: app.worker.url, ownerToken: TOKEN, port: 0, tokenSeconds });
  atEnd(t, () => void server.close());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  await app.redeploy({ config: { allowed_origins: [url], client_tools: { time_zone: {} } } });

  const browser = await chromium.launch({
    executablePath: findChromium() ?? assert.fail(NO_CHROMIUM),
    args: ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  atEnd(t, () => browser.close());
  const page = await browser.newPage({ timezoneId: "Europe/Oslo" });
  page.setDefaultTimeout(PATIENCE_MS);
  const [problems, tokens] = [[] as Error[], new Set<string>()];
  page.on("pageerror", (error) => problems.push(error));
  page.on("request", (request) => {
    const token = request.headers().authorization?.replace("Bearer ", "");
    if (token) tokens.add(token);
  });
  atEnd(t, () => assert.deepEqual([problems, tokens.has(TOKEN)], [[], false]));
  await page.goto(url);

  const press = (name: string) => page.getByRole("button", { name }).click();
  const say = (message: string) =>
    page
      .getByRole("textbox")
      .fill(message)
      .then(() => press("Send"));
  const shows = (...expected: string[]) =>
    until(async () => String(await page.locator("article p").allTextContents()) === String(expected));
  return { ...app, page, tokens, press, say, shows };
}

describe("the React example", IN_CHROMIUM, () => {
  test("resumes after a reload and a kill, stops for good, approves and runs a client tool", async (t) => {
    const { model, tools, worker, page, press, say, shows } = await openExample(t);
    const more = gate();
    model.respond(inTurn([text(["One ", waitFor(more), "two", stall()])], [text(["Anew", stall()])]));
    await say("Count");
    await shows("Count", "One ");
    await page.reload();
    await shows("Count", "One ");
    more.open();
    await shows("Count", "One two");
    await worker.restart();
    await shows("Count", "Anew");
    await press("Stop");
    await model.requests[1].disconnected;

    model.respond(inTurn([toolCall("time_zone")], [toolCall("refund")], "Refunded", "Once more"));
    await say("Refund");
    await page.getByRole("button", { name: "Approve" }).waitFor();
    assert.equal(model.requests[3].results[0].text, "Europe/Oslo");
    await page.reload();
    await press("Approve");
    await shows("Count", "Anew", "Refund", "Refunded");
    await press("Regenerate");
    await shows("Count", "Anew", "Refund", "Once more");
    await page.reload();
    await shows("Count", "Anew", "Refund", "Once more");
    assert.deepEqual([model.requests.length, tools.calls.all.length], [6, 1]);
  });

  test("renews its token, also in the middle of an answer", async (t) => {
    const { model, worker, tokens, say, shows } = await openExample(t, 10);
    const expired = gate();
    model.respond(() => [text(["Before ", waitFor(expired), "after"])]);
    await say("Go");
    await shows("Go", "Before ");
    const streaming = new Client(worker, [...tokens].at(-1));
    await until(async () => (await streaming.request("GET", "/v1/me")).status === 401);
    expired.open();
    await shows("Go", "Before after");
    assert.notEqual(`Bearer ${[...tokens].at(-1)}`, streaming.headers.authorization);
  });
});
