// What Anthropic Messages refuses.

import { type Piece, piece } from "../billing.ts";
import type { Accepted, Incoming } from "../dialect.ts";
import { demand, parse } from "../faults.ts";
import type { Image, Message, Tool } from "../request.ts";
import { addResult, checkSchema, demandUnique, message } from "../rules.ts";
import { Binding } from "./binding.ts";
import { type Abilities, abilities } from "./models.ts";
import { type Body, type Content, shape, type ToolDefinition, type Turn } from "./shape.ts";
import { anthropicWriter, type Dropped } from "./stream.ts";

const CURRENT_VERSION = "2026-10-21";
const TOOL_CHANGES = "mid-conversation-tool-changes-2026-07-01";
const INLINE_TOOLS = "inline-tools-2026-09-15";
const BINDING_CONTROLS = "thinking-binding-controls-2026-08-01";

export function acceptAnthropic({ body: json, headers }: Incoming): Accepted {
  const version = String(headers["anthropic-version"]);
  demand([CURRENT_VERSION, "2023-06-01"].includes(version), "anthropic-version: a valid version is required");
  const betas = headers["anthropic-beta"]?.toString().split(/\s*,\s*/) ?? [];
  for (const beta of betas)
    demand(/-\d{4}-\d\d-\d\d$/.test(beta), `Unexpected value \`${beta}\` for anthropic-beta`);

  const body = parse(shape, json);
  const model = abilities(body.model);
  checkParameters(body, model, version, betas);
  checkRoles(body, model);
  checkPairs(body.messages);
  const tools = offeredTools(body, betas);
  const longCache = checkBreakpoints(body);
  const { binding, pieces, dropped } = replay(body, model);
  const display = thinkingOptions(body)?.display;

  return {
    prompt: {
      model: body.model,
      system: textsOf(body.system).join("\n"),
      tools,
      messages: view(body.messages, dropped),
      maxTokens: body.max_tokens,
    },
    bill: { pieces, automatic: false, billsWrites: true },
    imageLimits: { count: 100, base64Bytes: 5 << 20, side: (count) => (count > 20 ? 2000 : 8000) },
    writer: anthropicWriter({
      model: body.model,
      binding,
      longCache,
      hidesThinking: display ? display === "omitted" : model.hidesThinking,
      dropped: betas.includes(BINDING_CONTROLS) ? dropped : undefined,
    }),
  };
}

const thinkingOptions = ({ thinking }: Body) =>
  thinking?.type === "adaptive" || thinking?.type === "enabled" ? thinking : undefined;

function checkParameters(body: Body, model: Abilities, version: string, betas: string[]): void {
  const { thinking, tool_choice: choice } = body;
  const effort = body.output_config?.effort;
  demand(
    body.max_tokens <= model.outputLimit,
    `max_tokens: ${body.max_tokens} > ${model.outputLimit}, the maximum`,
  );
  demand(
    !effort || model.efforts.includes(effort),
    `output_config.effort: "${effort}" is not supported for this model`,
  );
  for (const name of ["temperature", "top_p", "top_k"] as const) {
    const allowed = version !== CURRENT_VERSION && model.sampling && !thinkingOptions(body);
    demand(
      allowed || body[name] === undefined,
      `\`${name}\` is not supported with this version, model or thinking`,
    );
  }
  if (choice?.type === "any" || choice?.type === "tool") {
    demand(
      body.tools.some(({ name }) => choice.type === "any" || name === choice.name),
      "tool_choice: no such tool",
    );
    demand(thinking?.type !== "enabled", "Thinking may not be enabled when tool_choice forces tool use.");
  }
  if (!thinking) return;
  demand(
    model.thinkingTypes.includes(thinking.type),
    `"thinking.type.${thinking.type}" is not supported for this model.`,
  );
  if (thinking.type === "enabled") {
    demand(
      thinking.budget_tokens < body.max_tokens,
      "`max_tokens` must be greater than `thinking.budget_tokens`.",
    );
  }
  if (thinkingOptions(body)?.block_binding) {
    demand(betas.includes(BINDING_CONTROLS), `thinking.block_binding requires the beta ${BINDING_CONTROLS}`);
  }
}

function checkRoles({ messages, thinking }: Body, model: Abilities): void {
  for (const [index, { role, content }] of messages.entries()) {
    demand(content.length > 0, `messages.${index}: all messages must have non-empty content`);
    if (role !== "system") continue;
    demand(model.systemMessages, `messages.${index}: role 'system' is not supported on this model`);
    const before = messages.slice(0, index).findLast((turn) => turn.role !== "system");
    demand(before?.role === "user", `messages.${index}: role 'system' must follow a user message`);
    demand(
      messages[index + 1]?.role !== "user",
      `messages.${index}: role 'system' must be last or precede an assistant message`,
    );
  }
  demand(messages[0]?.role === "user", 'messages: first message must use the "user" role');
  const last = messages.at(-1);
  if (last?.role !== "assistant") return;
  demand(
    model.prefill && thinking?.type !== "enabled",
    "This model does not support assistant message prefill. The conversation must end with a user message.",
  );
  demand(
    !/\s$/.test(textsOf(last.content).join("")),
    "final assistant content cannot end with trailing whitespace",
  );
}

function checkPairs(messages: Turn[]): void {
  const callIds: string[] = [];
  const open = new Set<string>();
  const demandAnswered = (at: string) =>
    demand(
      open.size === 0,
      `${at}: \`tool_use\` ids were found without \`tool_result\` blocks immediately after: ${[...open]}`,
    );
  // Adjacent messages of one role count as one turn, so the blocks can be read as one sequence.
  let previousRole = "";
  for (const { role, block, at } of blocksOf(messages)) {
    if (block.type === "tool_result") {
      demand(
        open.delete(block.tool_use_id),
        `${at}: unexpected \`tool_use_id\` in \`tool_result\` block: ${block.tool_use_id}`,
      );
      const textOnly = block.content.length > 0 && block.content.every(({ type }) => type === "text");
      demand(
        !block.is_error || textOnly,
        `${at}: content must be text, and not empty, if \`is_error\` is true`,
      );
    } else if (role !== "assistant" || previousRole !== "assistant") demandAnswered(at);
    if (block.type === "tool_use") {
      open.add(block.id);
      callIds.push(block.id);
    }
    previousRole = role;
  }
  demandAnswered("messages");
  demandUnique(callIds, "`tool_use` ids");
  for (const [index, { content }] of messages.entries()) {
    demand(
      content.at(-1)?.type !== "thinking",
      `messages.${index}: The final block in an assistant message cannot be \`thinking\`.`,
    );
  }
}

function offeredTools(body: Body, betas: string[]): Tool[] {
  const known = new Map<string, Tool>();
  const offered = new Set<string>();
  const define = ({
    name,
    description = "",
    input_schema,
    strict,
    defer_loading,
    cache_control,
  }: ToolDefinition) => {
    const tool = { name, description, schema: input_schema };
    checkSchema(tool, { strict, openai: false });
    demand(!(defer_loading && cache_control), `tool '${name}': a deferred tool cannot have cache_control`);
    known.set(name, tool);
    if (!defer_loading) offered.add(name);
  };
  demandUnique(
    body.tools.map(({ name }) => name),
    "tools: Tool names",
  );
  body.tools.forEach(define);
  demand(known.size === 0 || offered.size > 0, "tools: At least one tool must have defer_loading=false.");

  for (const { block, at } of blocksOf(body.messages)) {
    if (block.type !== "tool_addition" && block.type !== "tool_removal") continue;
    const enabling = block.tool.type === "tool_definition" ? [INLINE_TOOLS] : [TOOL_CHANGES, INLINE_TOOLS];
    demand(
      enabling.some((beta) => betas.includes(beta)),
      `${at}: this ${block.type} requires the beta ${enabling[0]}`,
    );
    if (block.tool.type === "tool_definition") {
      define(block.tool.definition);
      continue;
    }
    const { name } = block.tool;
    demand(known.has(name), `${at}: tool '${name}' is not defined here`, {
      code: "tool_reference_unresolved",
    });
    if (block.type === "tool_addition") offered.add(name);
    else offered.delete(name);
  }
  return [...known.values()].filter(({ name }) => offered.has(name));
}

/** Returns whether the last breakpoint asks for the one-hour cache. */
function checkBreakpoints(body: Body): boolean {
  const blocks = blocksOf(body.messages).flatMap(({ block }): Content[] =>
    block.type === "tool_result" ? [...block.content, block] : [block],
  );
  const lifetimes = [...body.tools, ...body.system, ...blocks, body].flatMap((holder) =>
    "cache_control" in holder && holder.cache_control ? [holder.cache_control.ttl ?? "5m"] : [],
  );
  demand(
    lifetimes.length <= 4,
    `A maximum of 4 blocks with cache_control may be provided. Found ${lifetimes.length}.`,
  );
  demand(
    !lifetimes.join().includes("5m,1h"),
    "a ttl='1h' cache_control block must not come after a ttl='5m' one",
  );
  return lifetimes.at(-1) === "1h";
}

/** Reads the prompt in the model's order, verifying thinking and collecting what is billed. */
function replay(body: Body, model: Abilities) {
  const binding = new Binding(body.model);
  const pieces: Piece[] = [];
  const dropped: Dropped[] = [];
  const read = (role: string, content: unknown) => {
    binding.extend(role, content);
    pieces.push(piece([role, content]));
  };
  for (const tool of body.tools) if (!tool.defer_loading) read("tool", tool);
  for (const block of body.system) read("system", block);

  const mayDrop = thinkingOptions(body)?.block_binding?.prefix_mismatch_behavior === "drop_block";
  for (const { role, block, at } of blocksOf(body.messages)) {
    if (block.type === "thinking" || block.type === "redacted_thinking") {
      const reason = binding.verify(block, at, model.bindsThinking);
      demand(
        reason !== "prefix_binding_mismatch" || mayDrop,
        `${at}: Invalid \`signature\` in \`thinking\` block. The block is bound to a different conversation.`,
      );
      if (reason) dropped.push({ type: "thinking_dropped", path: at, reason });
      else pieces.push(piece(block));
      continue;
    }
    read(role, block);
    // A deferred tool joins the prefix where it is added.
    if (block.type !== "tool_addition" || block.tool.type !== "tool_reference") continue;
    const { name } = block.tool;
    for (const tool of body.tools) if (tool.defer_loading && tool.name === name) read("tool", tool);
  }
  const last = pieces.at(-1);
  if (last && body.cache_control) last.breakpoint = true;
  return { binding, pieces, dropped };
}

function view(turns: Turn[], dropped: Dropped[]): Message[] {
  const messages: Message[] = [];
  for (const [index, { role, content }] of turns.entries()) {
    const next = message(role, { parts: textsOf(content), images: imagesOf(content) });
    for (const [position, block] of content.entries()) {
      if (dropped.some(({ path }) => path === pathOf(index, position))) continue;
      if (block.type === "thinking") next.thinking.push(block.thinking);
      if (block.type === "redacted_thinking") next.thinking.push("");
      if (block.type === "tool_use") next.calls.push({ id: block.id, name: block.name, args: block.input });
      if (block.type !== "tool_result") continue;
      const text = textsOf(block.content).join("\n");
      addResult(messages, {
        callId: block.tool_use_id,
        text,
        images: imagesOf(block.content),
        isError: block.is_error ?? false,
      });
    }
    if (content.some(({ type }) => type !== "tool_result")) messages.push(next);
  }
  return messages;
}

const pathOf = (index: number, position: number) => `messages.${index}.content.${position}`;

const blocksOf = (messages: Turn[]) =>
  messages.flatMap(({ role, content }, index) =>
    content.map((block: Content, position) => ({ role, block, at: pathOf(index, position) })),
  );

const textsOf = (content: Content[]) =>
  content.flatMap((block) => (block.type === "text" ? [block.text] : []));

function imagesOf(content: Content[]): Image[] {
  return content
    .filter((block) => block.type === "image")
    .map(({ source }) =>
      source.type === "url" ? { url: source.url } : { mediaType: source.media_type, data: source.data },
    );
}
