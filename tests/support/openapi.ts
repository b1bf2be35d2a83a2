// docs/openapi.yaml, and a server that holds all its traffic to it.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import path from "node:path";
import { Validator } from "@seriousme/openapi-schema-validator";
import { Ajv2020 } from "ajv/dist/2020.js";
import type { Server } from "./client.ts";

const validator = new Validator();
export const validity = await validator.validate(
  readFileSync(path.join(import.meta.dirname, "../../docs/openapi.yaml"), "utf8"),
);
export const document: any = validator.specification;

// A misspelt keyword is an error, since it would check nothing.
const ajv = new Ajv2020({ strictTypes: false });
const standalone = new Map<object, object>();

export function assertFits(schema: object, value: unknown): void {
  if (!standalone.has(schema)) {
    const text = JSON.stringify(schema).replaceAll('"#/components/schemas/', '"api#/$defs/');
    standalone.set(schema, JSON.parse(text));
  }
  const validate = ajv.compile(standalone.get(schema)!);
  assert.ok(validate(value), `${ajv.errorsText(validate.errors)} in ${JSON.stringify(value)}`);
}

const $defs = JSON.stringify(document.components.schemas).replaceAll("#/components/schemas/", "#/$defs/");
ajv.addSchema({ $defs: JSON.parse($defs) }, "api");

const resolved = (node: any) =>
  node?.$ref
    ? node.$ref
        .split("/")
        .slice(1)
        .reduce((parent: any, key: string) => parent[key], document)
    : node;

export interface Operation {
  /** For example "GET /v1/users/{user}". */
  name: string;
  parameters: any[];
  requestBody?: any;
  /** Set where it is not the token. */
  security?: object[];
  responses: Record<string, any>;
}

export const operations: Operation[] = Object.entries<any>(document.paths).flatMap(
  ([template, { parameters = [], ...methods }]) =>
    Object.entries<any>(methods).map(([method, operation]) => ({
      ...operation,
      name: `${method.toUpperCase()} ${template}`,
      parameters: [...parameters, ...(operation.parameters ?? [])].map(resolved),
    })),
);

/** Checks each response, and each request that is accepted. */
export class CheckedServer implements Server {
  /** Operations with a status, such as "GET /v1/me 200" or "GET /v1/me default". */
  readonly seen = new Set<string>();
  /** The data of every server-sent event. */
  readonly events: any[] = [];
  readonly #server: Server;

  constructor(server: Server) {
    this.#server = server;
  }

  get url(): string {
    return this.#server.url;
  }

  /** Reads the whole response, so a stream must end. */
  async fetch(pathAndQuery: string, init: RequestInit = {}): Promise<Response> {
    const url = new URL(pathAndQuery, this.url);
    const line = `${init.method ?? "GET"} ${url.pathname}`;
    const operation = operations.find(({ name }) =>
      RegExp(`^${name.replaceAll(/{\w+}/g, "[^/]+")}$`).test(line),
    );
    assert.ok(operation, `${line} is not described`);
    const response = await this.#server.fetch(pathAndQuery, init);
    if (response.ok) checkRequest(operation, url, init);

    const statuses = [String(response.status), response.ok ? "2XX" : "default"];
    const status = statuses.find((candidate) => candidate in operation.responses);
    assert.ok(status, `${line} answered ${response.status}, which is not described`);
    this.seen.add(`${operation.name} ${status}`);
    const { content = {}, headers = {} } = resolved(operation.responses[status]);
    for (const [name, { schema, required }] of Object.entries<any>(headers)) {
      if (required || response.headers.has(name))
        assertFits(schema, scalar(schema, response.headers.get(name)));
    }
    const [type, body] = [response.headers.get("content-type")!, await response.clone().text()];
    if (!body) return response;
    assert.ok(type in content, `${line} answered with ${type}`);
    const isStream = type === "text/event-stream";
    const data = () => [...body.matchAll(/^data: (?!\[DONE])(.*)$/gm)].map((match) => JSON.parse(match[1]));
    for (const value of isStream ? data() : [decode(type, body)]) {
      assertFits(content[type].schema, value);
      if (isStream) this.events.push(value);
    }
    return response;
  }
}

function checkRequest({ name, parameters, requestBody }: Operation, url: URL, init: RequestInit): void {
  for (const [key, value] of url.searchParams) {
    const parameter = parameters.find((candidate) => candidate.in === "query" && candidate.name === key);
    assert.ok(parameter, `${name} has no parameter ${key}`);
    assertFits(parameter.schema, scalar(parameter.schema, value));
  }
  if (!init.body) return assert.ok(!requestBody?.required, `${name} needs no body`);
  assert.ok(requestBody, `${name} takes a body`);
  const [[type, { schema }]] = Object.entries<any>(requestBody.content);
  assertFits(schema, decode(type, String(init.body)));
}

function decode(type: string, body: string): unknown {
  if (type === "application/x-www-form-urlencoded") return Object.fromEntries(new URLSearchParams(body));
  return type === "application/json" ? JSON.parse(body) : body;
}

const scalar = ({ type }: any, text: string | null) =>
  ["integer", "boolean"].includes(type) ? JSON.parse(text!) : text;
