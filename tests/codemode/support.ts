import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import type { TestContext } from "node:test";
import { type AppOptions, atEnd, builtWorker, type Mocks, startApp, toolCall } from "../support/index.ts";

/** The app with code mode on, and a model that runs each message as a script and repeats the result. */
export async function startScripts(t: TestContext, options: AppOptions = {}) {
  const { config } = options;
  const app = await startApp(t, {
    ...options,
    config: (mocks: Mocks) => ({
      extensions: ["codemode"],
      ...(typeof config === "function" ? config(mocks) : config),
    }),
  });
  app.model.respond(({ results, lastUserText, tools }) => {
    if (tools.length === 0) return `Re: ${lastUserText}`;
    return results.length > 0 ? results[0].text : [toolCall("codemode", { code: lastUserText })];
  });
  const run = (code: string) => app.chat.answer(code);
  return { ...app, run, value: async (code: string) => JSON.parse(await run(code)) };
}

/** A copy of the built app, for a test to change. */
export function copyOfBuild(t: TestContext): string {
  const dir = mkdtempSync(path.join(tmpdir(), "everturn-"));
  atEnd(t, () => rmSync(dir, { recursive: true }));
  cpSync(builtWorker("everturn-app"), dir, { recursive: true });
  return dir;
}
