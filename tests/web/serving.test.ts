// How the Worker serves the page.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";
import { buildPage } from "../../scripts/lib/page.ts";
import { startApp } from "../support/index.ts";

test("serves the page to anyone, with a strict policy, and its assets for good", async (t) => {
  const { worker } = await startApp(t);
  const page = await worker.fetch("/?from=link");
  assert.equal(page.headers.get("content-type"), "text/html; charset=utf-8");
  assert.equal(page.headers.get("cache-control"), "no-cache");
  const policy = page.headers.get("content-security-policy")!;
  assert.match(policy, /default-src 'none'.*img-src data:;.*frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /unsafe|https?:|\*/);

  const assets = (await page.text()).match(/\/assets\/[^"]+/g)!;
  assert.equal(assets.length, 2);
  for (const asset of assets) {
    const { status, headers } = await worker.fetch(asset, { method: "HEAD" });
    assert.equal(status, 200);
    assert.match(headers.get("content-type")!, asset.endsWith(".js") ? /^text\/javascript/ : /^text\/css/);
    assert.match(headers.get("cache-control")!, /immutable/);
    assert.equal(headers.get("x-content-type-options"), "nosniff");
  }

  const licences = await worker.fetch("/assets/licences.txt");
  assert.equal(licences.headers.get("content-type"), "text/plain; charset=utf-8");
  assert.match(await licences.text(), /^# highlight\.js\n\nBSD 3-Clause/m);

  assert.equal((await worker.fetch("/assets/chat-OLD.js")).status, 404);
  assert.equal((await worker.fetch("/", { method: "POST" })).status, 401);
  assert.equal((await worker.fetch("/v1/me")).status, 401);
});

test("serves no page until the Worker has a token", async (t) => {
  const { worker } = await startApp(t, { vars: { EVERTURN_TOKEN: "" } });
  const response = await worker.fetch("/");
  assert.equal(response.status, 503);
  assert.match(await response.text(), /EVERTURN_TOKEN/);
});

test("an unchanged page is not written again", () => {
  const written = () => statSync(new URL("../../web/server/dist/index.html", import.meta.url)).mtimeMs;
  const before = written();
  buildPage();
  assert.equal(written(), before);
});
