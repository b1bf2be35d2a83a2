// The rules of Slack's message format, as far as a bot meets them.

import { createHmac } from "node:crypto";
import type { KnownBlock } from "@slack/types";

export class SlackError extends Error {}

export function demand(condition: unknown, code: string): asserts condition {
  if (!condition) throw new SlackError(code);
}

export function signed(secret: string, body: string, at = Date.now()): Record<string, string> {
  const timestamp = String(Math.floor(at / 1000));
  const digest = createHmac("sha256", secret).update(`v0:${timestamp}:${body}`).digest("hex");
  return { "x-slack-request-timestamp": timestamp, "x-slack-signature": `v0=${digest}` };
}

const fits = (text: unknown, limit: number) =>
  typeof text === "string" && text.length > 0 && text.length <= limit;

export function checkBlocks(blocks: KnownBlock[]): void {
  demand(Array.isArray(blocks), "invalid_blocks_format");
  let [count, markdown] = [0, 0];
  for (const block of blocks) {
    count++;
    if (block.type === "markdown") {
      demand(fits(block.text, 12_000 - markdown), "msg_too_long");
      markdown += block.text.length;
      // Slack turns Markdown into blocks of its own, a heading and what follows it into two.
      count += 2 * (block.text.match(/^#+ /gm)?.length ?? 0);
    } else if (block.type === "section") {
      demand(["mrkdwn", "plain_text"].includes(block.text?.type ?? ""), "invalid_blocks");
      demand(fits(block.text?.text, 3000), "invalid_blocks");
    } else {
      demand(block.type === "actions", "invalid_blocks");
      for (const element of block.elements) {
        demand(element.type === "button" && element.text.type === "plain_text", "invalid_blocks");
        demand(fits(element.action_id, 255) && fits(element.value, 2000), "invalid_blocks");
      }
    }
  }
  demand(count <= 50, "invalid_blocks");
}

/** What a reader sees of blocks. */
export function shownBy(blocks: KnownBlock[]): string {
  const words = blocks.map((block) =>
    block.type === "markdown" ? block.text : block.type === "section" ? (block.text?.text ?? "") : "",
  );
  return words.join("");
}

/** Whether any reading of this text would notify a group. */
export const pings = (text: string) =>
  /<!(channel|here|everyone|group|subteam)|@(channel|here|everyone)/i.test(text);
