// What OpenAI Responses refuses.

import { piece } from "../billing.ts";
import type { Accepted, Incoming } from "../dialect.ts";
import { demand, parse } from "../faults.ts";
import { imageAt, openaiImageLimits } from "../images.ts";
import { billsCacheWrites, checkModelParameters, generation, toolOf } from "../openai.ts";
import type { Message, Tool } from "../request.ts";
import { addResult, checkSchema, demandUnique, message, parseArguments, takeSystem } from "../rules.ts";
import { unseal } from "../seal.ts";
import { type Body, type Item, type Part, shape } from "./shape.ts";
import { phaseKey, responsesWriter } from "./stream.ts";

export function acceptResponses({ body: json, issued, unverified }: Incoming): Accepted {
  const body = parse(shape, json);
  const maxTokens = body.max_output_tokens ?? undefined;
  const pieces = [...body.tools, body.instructions ?? "", ...body.input].map(piece);
  const breakpoints = pieces.filter(({ breakpoint }) => breakpoint).length;
  checkModelParameters(body, { effort: body.reasoning?.effort, maxTokens, breakpoints });
  demand(
    !unverified || !body.reasoning?.summary,
    "Your organization must be verified to generate reasoning summaries.",
    { code: "unsupported_value", param: "reasoning.summary" },
  );
  const tools = offeredTools(body);
  checkPairs(body.input);
  const question = checkReplay(body, issued);
  const messages = view(body.input);
  const system = [...(body.instructions ? [body.instructions] : []), ...takeSystem(messages)].join("\n");
  return {
    prompt: { model: body.model, system, tools, messages, maxTokens },
    bill: {
      pieces,
      automatic: body.prompt_cache_options?.mode !== "explicit",
      billsWrites: billsCacheWrites(body.model),
    },
    imageLimits: openaiImageLimits,
    writer: responsesWriter(body, question, issued),
  };
}

function offeredTools({ model, tools, input, tool_choice: choice }: Body): Tool[] {
  const added = input.flatMap((item) => (item.type === "additional_tools" ? item.tools : []));
  demand(
    added.length === 0 || (generation(model) ?? Infinity) >= 5.6,
    "'additional_tools' is not supported with this model.",
  );
  const all = [...tools, ...added];
  demandUnique(
    tools.map(({ name }) => name),
    "Tool names",
  );
  for (const tool of all) checkSchema(toolOf(tool), { strict: tool.strict, openai: true });
  if (choice === "required" || typeof choice === "object") {
    demand(
      all.some(({ name }) => choice === "required" || name === choice.name),
      "Tool choice not found in 'tools'.",
    );
  }
  return [...new Map(all.map((tool) => [tool.name, toolOf(tool)])).values()];
}

function checkPairs(input: Item[]): void {
  demandUnique(
    input.flatMap(({ id }) => id ?? []),
    "Item ids",
  );
  demandUnique(
    input.flatMap((item) => (item.type === "function_call" ? item.call_id : [])),
    "Call ids",
  );
  const open = new Set<string>();
  for (const item of input) {
    if (item.type === "function_call") open.add(item.call_id);
    if (item.type !== "function_call_output") continue;
    demand(
      open.delete(item.call_id),
      `No tool call found for function call output with call_id ${item.call_id}.`,
    );
  }
  demand(open.size === 0, `No tool output found for function call ${[...open][0]}.`);
}

const isAssistants = (item: Item | undefined) =>
  item?.type === "reasoning" ||
  item?.type === "function_call" ||
  (item?.type === "message" && item.role === "assistant");

/** Checks that the model's own items came back as they left. Returns the last user text. */
function checkReplay({ input, model }: Body, issued: Map<string, string>): string {
  const reasoningSeen = new Set<string>();
  let question = "";
  for (const [index, item] of input.entries()) {
    const notFound = `Item with id '${item.id}' not found. Items are not persisted when \`store\` is set to false.`;
    demand(item.type !== "item_reference", notFound, { status: 404 });
    if (item.type === "reasoning") {
      demand(item.encrypted_content, notFound, { status: 404 });
      const id = unseal<{ id: string }>("responses", item.encrypted_content)?.id;
      demand(
        id && id === (item.id ?? id),
        `The encrypted content for item ${item.id} could not be verified.`,
        {
          code: "invalid_encrypted_content",
        },
      );
      demand(
        isAssistants(input[index + 1]),
        `Item '${id}' of type 'reasoning' was provided without its required following item.`,
      );
      reasoningSeen.add(id);
    }
    const reasoning = issued.get(item.id ?? "");
    demand(
      !reasoning || reasoningSeen.has(reasoning),
      `Item '${item.id}' of type '${item.type}' was provided without its required 'reasoning' item: '${reasoning}'.`,
    );
    if (item.type !== "message") continue;
    const text = textsOf(item.content).join("");
    if (item.role === "user") question = text;
    if (item.role !== "assistant") continue;
    const phases = ["commentary", "final_answer"].filter((phase) =>
      issued.has(phaseKey(model, question, text, phase)),
    );
    demand(
      phases.length === 0 || phases.includes(item.phase ?? ""),
      `input.${index}: the message lost its phase '${phases[0]}'.`,
    );
  }
  return question;
}

function view(input: Item[]): Message[] {
  const messages: Message[] = [];
  for (const [index, item] of input.entries()) {
    if (item.type === "function_call_output") {
      const text = textsOf(item.output).join("\n");
      addResult(messages, { callId: item.call_id, text, images: imagesOf(item.output), isError: false });
    } else if (item.type === "message" && item.role !== "assistant") {
      const images = imagesOf(item.content);
      demand(
        item.role === "user" || images.length === 0,
        `input.${index}: images are only allowed for the role 'user'.`,
      );
      messages.push(
        message(item.role === "user" ? "user" : "system", { parts: textsOf(item.content), images }),
      );
    } else if (isAssistants(item)) {
      const started = messages.at(-1)?.role === "assistant" ? messages.pop() : undefined;
      const { parts, thinking, calls } = started ?? message("assistant");
      if (item.type === "message") parts.push(...textsOf(item.content));
      if (item.type === "reasoning") thinking.push(item.summary.map(({ text }) => text).join("\n"));
      if (item.type === "function_call") {
        calls.push({
          id: item.call_id,
          name: item.name,
          args: parseArguments(item.arguments, `input.${index}`),
        });
      }
      messages.push(message("assistant", { parts, thinking, calls }));
    }
  }
  return messages;
}

const textsOf = (parts: Part[]) => parts.flatMap((part) => ("text" in part ? [part.text] : []));

const imagesOf = (parts: Part[]) =>
  parts.flatMap((part) => (part.type === "input_image" ? [imageAt(part.image_url)] : []));
