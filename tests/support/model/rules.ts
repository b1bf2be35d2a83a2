// Checks and conversions that more than one API needs.

import { Ajv2020 } from "ajv/dist/2020.js";
import { z } from "zod";
import { demand } from "./faults.ts";
import type { Message, Result, Tool } from "./request.ts";

export const jsonObject = z.record(z.string(), z.unknown());

export const identifier = (longest: number) =>
  z
    .string()
    .regex(/^[a-zA-Z0-9_-]+$/)
    .max(longest);

export const streaming = z.literal(true, "this mock serves only streaming requests");

/** A list of parts, for which a string is short. */
export const partsOf = <Part extends z.ZodType>(part: Part, type = "text") =>
  z.preprocess((value) => (typeof value === "string" ? [{ type, text: value }] : value), z.array(part));

export function message(role: Message["role"], fields: Partial<Message> = {}): Message {
  const parts = fields.parts ?? [];
  return { role, text: parts.join("\n"), parts, thinking: [], images: [], calls: [], results: [], ...fields };
}

export function addResult(messages: Message[], result: Result): void {
  const last = messages.at(-1);
  if (last?.role === "tool") last.results.push(result);
  else messages.push(message("tool", { results: [result] }));
}

/** Removes the leading system messages and returns their text. */
export function takeSystem(messages: Message[]): string[] {
  const first = messages.findIndex(({ role }) => role !== "system");
  return messages.splice(0, first < 0 ? messages.length : first).map(({ text }) => text);
}

export function objectIn(json: string): Record<string, unknown> | undefined {
  try {
    return jsonObject.parse(JSON.parse(json));
  } catch {
    return undefined;
  }
}

export function parseArguments(json: string, at: string): Record<string, unknown> {
  const args = objectIn(json);
  demand(args, `${at}: tool call arguments must be a JSON object`);
  return args;
}

export function demandUnique(values: string[], what: string): void {
  const seen = new Set<string>();
  for (const value of values) {
    demand(!seen.has(value), `${what} must be unique: ${value}`);
    seen.add(value);
  }
}

const ajv = new Ajv2020();

export function checkSchema(
  { name, schema }: Tool,
  rules: { strict?: boolean | null; openai: boolean },
): void {
  const invalid = `Invalid schema for tool '${name}':`;
  const { $schema: _dialect, ...keywords } = schema;
  demand(ajv.validateSchema(keywords), `${invalid} ${ajv.errorsText()}`);
  demand(schema.type === "object", `${invalid} the schema must be of type "object"`);
  const combinator = ["oneOf", "anyOf", "allOf", ...(rules.openai ? ["enum", "not"] : [])].find(
    (key) => key in schema,
  );
  demand(!combinator, `${invalid} ${combinator} is not supported at the top level`);
  for (const node of subschemas(schema)) {
    const types = [node.type].flat();
    if (rules.openai && types.includes("array"))
      demand("items" in node, `${invalid} array schema missing items`);
    if (!rules.strict || !types.includes("object")) continue;
    demand(node.additionalProperties === false, `${invalid} strict needs 'additionalProperties' to be false`);
    const optional = Object.keys(node.properties ?? {}).find((key) => ![node.required].flat().includes(key));
    demand(!rules.openai || !optional, `${invalid} strict needs '${optional}' in 'required'`);
  }
}

function* subschemas(value: unknown): Generator<Record<string, unknown>> {
  const node = jsonObject.safeParse(value).data;
  if (!node) return;
  yield node;
  const groups = [node.properties, node.$defs, node.definitions, node.anyOf, node.oneOf, node.allOf];
  for (const child of [node.items, ...groups.flatMap((group) => Object.values(group ?? {}))])
    yield* subschemas(child);
}
