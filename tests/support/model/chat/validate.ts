// What chat completions refuses, at OpenAI and at each compatible host.

import { piece } from "../billing.ts";
import type { Accepted, Incoming } from "../dialect.ts";
import { demand, parse } from "../faults.ts";
import { imageAt, openaiImageLimits } from "../images.ts";
import { billsCacheWrites, checkModelParameters, generation, toolOf } from "../openai.ts";
import type { Flavour, Message, Tool } from "../request.ts";
import { addResult, checkSchema, demandUnique, message, parseArguments, takeSystem } from "../rules.ts";
import { digest, unseal } from "../seal.ts";
import { type Host, hosts } from "./hosts.ts";
import { type Body, shapeFor, type Turn } from "./shape.ts";
import { chatWriter } from "./stream.ts";

const shapes: Partial<Record<Flavour, ReturnType<typeof shapeFor>>> = {};

export function acceptChat({ body: json, flavour, issued }: Incoming): Accepted {
  const host = hosts[flavour];
  const body = parse((shapes[flavour] ??= shapeFor(flavour)), json);
  for (const field of host.refuses ?? [])
    demand(!(field in body), `Unknown name "${field}": Cannot find field.`);
  const maxTokens =
    (host.onlyMaxTokens ? body.max_tokens : (body.max_completion_tokens ?? body.max_tokens)) ?? undefined;
  const pieces = [...(body.tools ?? []), ...body.messages].map(piece);
  const breakpoints = pieces.filter(({ breakpoint }) => breakpoint).length;
  if (host.closed)
    demand(
      !body.max_tokens || !body.max_completion_tokens,
      "Set only one of 'max_tokens' and 'max_completion_tokens'.",
    );
  if (flavour === "openai") {
    checkModelParameters(body, { effort: body.reasoning_effort, maxTokens, breakpoints });
    checkReasoningModel(body);
  }
  const tools = offeredTools(body, flavour);
  checkRoles(body.messages, host);
  checkPairs(body.messages);
  checkReasoning(body, flavour, issued);

  const claude = flavour === "openrouter" && body.model.startsWith("anthropic/");
  demand(!claude || breakpoints <= 4, "A maximum of 4 blocks with cache_control may be provided.");
  const last = pieces.at(-1);
  if (last && body.cache_control) last.breakpoint = true;

  const messages = view(body.messages);
  const system = takeSystem(messages).join("\n");
  if (flavour === "gemini")
    messages.flatMap(({ results }) => results).forEach(({ text }) => checkResult(text));
  if (claude || flavour === "gemini") {
    demand(messages.length > 0, "contents is not specified");
    const blank = messages.some(
      ({ role, text, images, calls }) => role !== "tool" && !text && images.length + calls.length === 0,
    );
    demand(!blank, "messages must not be empty");
  }
  return {
    prompt: { model: body.model, system, tools, messages, maxTokens },
    bill: {
      pieces,
      automatic: !claude && body.prompt_cache_options?.mode !== "explicit" && host.usage !== "never",
      billsWrites: claude || (flavour === "openai" && billsCacheWrites(body.model)),
    },
    imageLimits: { ...openaiImageLimits, refusedType: host.refusedImageType },
    writer: chatWriter(body, flavour, issued),
  };
}

/** Gemini parses a result, and reads `$ref` as the name of an attachment. */
function checkResult(text: string): void {
  let reference: unknown;
  try {
    JSON.parse(text, (key, value) => (key === "$ref" ? (reference = value) : value));
  } catch {
    return;
  }
  demand(
    reference === undefined,
    `The referenced name \`${reference}\` in function_response.response does not match to a display_name.`,
  );
}

function checkReasoningModel({ model, max_tokens, tools, reasoning_effort }: Body): void {
  const version = generation(model) ?? 0;
  demand(
    version < 5 || !max_tokens,
    "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
    {
      code: "unsupported_parameter",
      param: "max_tokens",
    },
  );
  const effort = reasoning_effort ?? (version >= 5.6 ? "medium" : "none");
  demand(
    !tools || version < 5.4 || effort === "none",
    `Function tools with reasoning_effort are not supported for ${model} in /v1/chat/completions.`,
    { param: "reasoning_effort" },
  );
}

function offeredTools(
  { tools = [], tool_choice: choice, parallel_tool_calls }: Body,
  flavour: Flavour,
): Tool[] {
  const functions = tools.map((tool) => tool.function);
  demandUnique(
    functions.map(({ name }) => name),
    "Tool names",
  );
  for (const tool of functions) {
    demand(flavour !== "bare" || tool.strict === undefined, "tools: 'strict' is not supported.");
    checkSchema(toolOf(tool), { strict: tool.strict, openai: flavour === "openai" || flavour === "gemini" });
  }
  if (flavour === "openai" && tools.length === 0) {
    demand(
      !choice && parallel_tool_calls === undefined,
      "'tool_choice' and 'parallel_tool_calls' are only allowed with 'tools'.",
    );
  }
  if (typeof choice === "object")
    demand(
      functions.some(({ name }) => name === choice.function.name),
      "Tool choice not found in 'tools'.",
    );
  return functions.map(toolOf);
}

function checkRoles(messages: Turn[], host: Host): void {
  for (const [index, turn] of messages.entries()) {
    const at = `messages.${index}`;
    demand(turn.content?.length !== 0, `${at}.content: empty array`);
    const mayOmit = turn.role === "assistant" && turn.tool_calls && !host.needsContent;
    demand(turn.content || mayOmit, `${at}.content: expected a string, got null`);
    demand(
      turn.role !== "system" || index === 0 || !host.systemOnlyFirst,
      `${at}: System message must be at the beginning.`,
    );
  }
  demand(
    host.prefill || messages.at(-1)?.role !== "assistant",
    "Assistant prefill is not supported: end with a user or tool message.",
  );
}

function checkPairs(messages: Turn[]): void {
  let open = new Set<string>();
  const demandAnswered = () =>
    demand(
      open.size === 0,
      `An assistant message with 'tool_calls' must be followed by tool messages responding to: ${[...open]}`,
    );
  for (const [index, turn] of messages.entries()) {
    if (turn.role === "tool") {
      demand(
        open.delete(turn.tool_call_id),
        `messages.${index}: role 'tool' must be a response to a preceding message with 'tool_calls'.`,
      );
      continue;
    }
    demandAnswered();
    const ids = turn.role === "assistant" ? (turn.tool_calls ?? []).map(({ id }) => id) : [];
    demandUnique(ids, "Call ids");
    open = new Set(ids);
  }
  demandAnswered();
}

function checkReasoning(
  { model, messages, thinking }: Body,
  flavour: Flavour,
  issued: Map<string, string>,
): void {
  const lastUser = messages.findLastIndex(({ role }) => role === "user");
  for (const [index, turn] of messages.entries()) {
    if (turn.role !== "assistant") continue;
    const at = `messages.${index}`;
    const { tool_calls: calls = [], reasoning_details: details = [] } = turn;
    for (const { text, signature, data } of details) {
      const claims = unseal<{ model: string; text: string }>("openrouter", signature ?? data ?? "");
      demand(
        claims?.model === model && claims.text === digest(text ?? ""),
        `${at}: Invalid signature in reasoning_details`,
      );
    }
    for (const call of calls) {
      const signature = call.extra_content?.google.thought_signature;
      if (signature === undefined || signature === "skip_thought_signature_validator") continue;
      demand(unseal("gemini", signature), `${at}: Corrupted thought signature.`);
    }
    const [first] = calls;
    if (!first) continue;
    if (flavour === "deepseek" && thinking?.type !== "disabled") {
      demand(
        typeof turn.reasoning_content === "string",
        `${at}: The \`reasoning_content\` in the thinking mode must be passed back.`,
      );
    }
    if (index < lastUser) continue;
    if (flavour === "gemini" && !/gemini-[12]\b/.test(model)) {
      demand(
        first.extra_content,
        `${at}: Function call is missing a thought_signature in functionCall parts.`,
      );
    }
    if (flavour === "openrouter" && issued.get(first.id) === model) {
      demand(details.length > 0, `${at}: reasoning_details must be passed back with their tool calls.`);
    }
  }
}

function view(turns: Turn[]): Message[] {
  const messages: Message[] = [];
  for (const [index, turn] of turns.entries()) {
    const content = turn.content ?? [];
    const parts = content.flatMap((part) => (part.type === "text" ? [part.text] : []));
    if (turn.role === "tool") {
      addResult(messages, { callId: turn.tool_call_id, text: parts.join("\n"), images: [], isError: false });
    } else if (turn.role === "assistant") {
      const calls = (turn.tool_calls ?? []).map(({ id, function: { name, arguments: json } }) => {
        return { id, name, args: parseArguments(json, `messages.${index}`) };
      });
      const plain = turn.reasoning_content || turn.reasoning;
      const thinking = turn.reasoning_details?.map(({ text }) => text ?? "") ?? (plain ? [plain] : []);
      messages.push(message("assistant", { parts, calls, thinking }));
    } else {
      const images = content.flatMap((part) =>
        part.type === "image_url" ? [imageAt(part.image_url.url)] : [],
      );
      messages.push(message(turn.role === "user" ? "user" : "system", { parts, images }));
    }
  }
  return messages;
}
