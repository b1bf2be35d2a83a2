// A chat completions server that costs little, in a process of its own. The newest question holds its script.

import { createServer, type ServerResponse } from "node:http";
import { json } from "node:stream/consumers";
import { now, type Script, type Served, SCRIPT } from "./script.ts";

interface Message {
  role: string;
  content: string | { text?: string }[] | null;
}

const served = new Map<string, Served[]>();

const server = createServer({ noDelay: true, keepAliveTimeout: 300_000 }, async (request, response) => {
  if (request.method === "GET") return response.end(JSON.stringify(served.get(request.url!.slice(1)) ?? []));
  const body = (await json(request).catch(() => null)) as {
    messages: Message[];
    tools: { function: { name: string } }[];
  } | null;
  if (!body) return response.destroy();
  const asked = body.messages.findLastIndex(({ role }) => role === "user");
  const { content } = body.messages[asked];
  const text = typeof content === "string" ? content : content!.map((part) => part.text).join("");
  // A system may add a message of its own when it resumes.
  const match =
    SCRIPT.exec(text) ??
    SCRIPT.exec(JSON.stringify(body.messages.findLast((message) => SCRIPT.test(JSON.stringify(message)))));
  const [, id, ...numbers] = match!;
  const [deltas, width, pauseMs, calls] = numbers.map(Number);
  const results = body.messages.slice(asked).filter(({ role }) => role === "tool").length;
  const record: Served = {
    at: now(),
    bytes: request.socket.bytesRead - (read.get(request.socket) ?? 0),
    results,
    sentAt: [],
  };
  read.set(request.socket, request.socket.bytesRead);
  served.set(id, [...(served.get(id) ?? []), record]);
  const hasAdders = body.tools.some((tool) => tool.function.name === "tool0");
  return answer(response, { deltas, width, pauseMs, calls: results ? 0 : calls }, record, hasAdders);
});
const read = new WeakMap<object, number>();

async function answer(
  response: ServerResponse,
  script: Required<Script>,
  record: Served,
  hasAdders: boolean,
): Promise<void> {
  const send = (fields: object) =>
    response.write(
      `data: ${JSON.stringify({ id: "chatcmpl-1", object: "chat.completion.chunk", created: 1, model: "mock", ...fields })}\n\n`,
    );
  const delta = (fields: object, finish_reason: string | null = null) =>
    send({ choices: [{ index: 0, delta: fields, finish_reason }] });
  response.writeHead(200, { "content-type": "text/event-stream" });
  delta({ role: "assistant", content: "" });
  for (let index = 0; index < script.calls; index++) {
    const name = hasAdders ? `tool${index}` : "current_time";
    delta({
      tool_calls: [
        {
          index,
          id: `call_${crypto.randomUUID().slice(0, 8)}`,
          type: "function",
          function: { name, arguments: "" },
        },
      ],
    });
    for (const part of ['{"x":', `${index}}`])
      delta({ tool_calls: [{ index, function: { arguments: part } }] });
  }
  const began = now();
  for (let index = 0; index < script.deltas && !script.calls && !response.destroyed; index++) {
    if (script.pauseMs) {
      await new Promise((resolve) => setTimeout(resolve, began + (index + 1) * script.pauseMs - now()));
      record.sentAt.push(now());
    }
    delta({ content: `${`w${index % 1000}`.padEnd(script.width - 1, ".")} ` });
  }
  delta({}, script.calls ? "tool_calls" : "stop");
  const [prompt_tokens, completion_tokens] = [Math.ceil(record.bytes / 4), script.deltas];
  send({
    choices: [],
    usage: { prompt_tokens, completion_tokens, total_tokens: prompt_tokens + completion_tokens },
  });
  response.end("data: [DONE]\n\n");
}

server.listen(0, "127.0.0.1", () => process.send!(server.address()!));
process.on("disconnect", () => process.exit());
