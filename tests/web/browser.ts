// Chromium, and the chat page as a user sees it.

import assert from "node:assert/strict";
import { after, type TestContext } from "node:test";
import { type Browser, type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { findChromium, NO_CHROMIUM } from "../../scripts/lib/chromium.ts";
import { type App, atEnd, PATIENCE_MS, TOKEN, until } from "../support/index.ts";

const executablePath = findChromium();

/** The options of a suite that needs a browser. In CI a missing browser fails its tests instead. */
export const IN_CHROMIUM = {
  concurrency: 2,
  skip: !executablePath && process.env.CI !== "true" && NO_CHROMIUM,
};
export const PHONE = { viewport: { width: 390, height: 800 }, isMobile: true, hasTouch: true };

let launched: Promise<Browser> | undefined;
after(() => launched?.then((browser) => browser.close()));

interface Options extends BrowserContextOptions {
  /** `null` opens the page signed out. */
  token?: string | null;
  conversation?: string;
}

/** Opens the chat in a browser profile of its own. The page must raise no error and ask no other host. */
export async function openChat(t: TestContext, { worker }: App, options: Options = {}): Promise<ChatPage> {
  assert.ok(executablePath, NO_CHROMIUM);
  launched ??= chromium.launch({
    executablePath,
    args: ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
  });
  const { token = TOKEN, conversation, ...profile } = options;
  const context = await (await launched).newContext({ reducedMotion: "reduce", ...profile });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const problems: string[] = [];
  page.on("pageerror", (error) => problems.push(String(error.stack)));
  page.on(
    "console",
    (line) => /Content Security Policy|Trusted/i.test(line.text()) && problems.push(line.text()),
  );
  context.on("request", (request) => request.url().startsWith(worker.url) || problems.push(request.url()));
  atEnd(t, async () => {
    await context.close();
    assert.deepEqual(problems, []);
  });
  const fragment = new URLSearchParams({ ...(token && { token }), ...(conversation && { c: conversation }) });
  await page.goto(`${worker.url}/#${fragment}`);
  return new ChatPage(page);
}

export class ChatPage {
  readonly page: Page;
  readonly input: Locator;
  readonly thread: Locator;
  readonly list: Locator;

  constructor(page: Page) {
    this.page = page;
    this.input = page.getByRole("textbox", { name: "Message", exact: true });
    this.thread = page.getByRole("log");
    this.list = page.getByRole("navigation");
  }

  /** The open conversation's id. */
  get id(): string {
    return new URLSearchParams(new URL(this.page.url()).hash.slice(1)).get("c") ?? "";
  }

  button(name: string, within: Locator | Page = this.page): Locator {
    return within.getByRole("button", { name, exact: true });
  }

  async say(text: string, key = "Enter"): Promise<void> {
    await this.input.fill(text);
    await this.input.press(key);
  }

  /** Presses a button under the stored message that holds this text. */
  async act(text: string, action: string): Promise<void> {
    const message = this.thread.getByRole("article").filter({ hasText: text });
    await message.hover();
    await this.button(action, message).click();
  }

  /** Waits until the thread shows exactly these messages. */
  async shows(...expected: string[]): Promise<void> {
    let shown: string[] = [];
    const messages = this.thread.locator(".message > :is(.bubble, .markdown)").filter({ visible: true });
    await until(async () => {
      shown = (await messages.allInnerTexts()).map((text) => text.trim());
      return JSON.stringify(shown) === JSON.stringify(expected);
    }).catch((error) => {
      assert.deepEqual(shown, expected);
      throw error;
    });
  }
}
