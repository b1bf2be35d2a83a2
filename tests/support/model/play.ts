// Plays a scripted reply onto a connection, counting its tokens and cutting it at the output limit.

import type { ServerResponse } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { BYTES_PER_TOKEN, promptTokens } from "./billing.ts";
import { type Accepted, EVENT_STREAM, type OpenBlock, type Writer } from "./dialect.ts";
import { faultFor, vendorOf } from "./faults.ts";
import type { Block, Control, Step, StopReason } from "./reply.ts";
import type { ModelRequest, Usage } from "./request.ts";

export class Player {
  readonly #request: ModelRequest;
  readonly #response: ServerResponse;
  readonly #writer: Writer;
  readonly #closed = new AbortController();
  readonly #overrides: Partial<Usage> = {};
  readonly #bytes = { output: 0, reasoning: 0 };
  #current: { block: Block; open: OpenBlock; whole: string } | undefined;
  #truncated = false;
  /** Whether the script broke the connection itself. */
  dropped = false;

  constructor(request: ModelRequest, response: ServerResponse, writer: Accepted["writer"]) {
    this.#request = request;
    this.#response = response;
    this.#writer = writer((frame) => response.write(frame), request.usage);
    response.on("close", () => this.#closed.abort());
  }

  async play(steps: Step[]): Promise<void> {
    for (const step of steps) if (step.step === "usage") Object.assign(this.#overrides, step.usage);
    const lastCall = steps.findLastIndex(({ step }) => step === "call");
    let reason: StopReason = lastCall < 0 ? "end" : "tool_use";
    this.#bill();
    this.#response.writeHead(200, { "content-type": EVENT_STREAM });
    this.#writer.start();
    for (const [index, step] of steps.entries()) {
      if (this.#over || this.#truncated) break;
      if (step.step === "stop") reason = step.reason;
      else if (step.step === "text")
        await this.#block({
          ...step,
          phase: step.phase ?? (index < lastCall ? "commentary" : "final_answer"),
        });
      else if ("deltas" in step) await this.#block(step);
      else if (step.step !== "usage") await this.#control(step);
    }
    if (this.#over) return;
    this.#closeBlock();
    this.#writer.finish(this.#truncated ? "length" : reason);
    this.#response.end();
  }

  get #over(): boolean {
    return this.#response.writableEnded || this.#response.destroyed;
  }

  async #block(block: Block): Promise<void> {
    const previous = this.#current?.block;
    const continues = previous?.step === "text" && block.step === "text" && previous.phase === block.phase;
    if (!continues) this.#closeBlock();
    const current = (this.#current ??= { block, open: this.#writer.open(block), whole: "" });
    for (const delta of [block.deltas].flat()) {
      if (typeof delta === "string") {
        const sent = this.#spend(delta, block.step === "thinking");
        current.whole += sent;
        if (sent) current.open.delta(sent);
      } else await this.#control(delta);
      if (this.#over) return;
      if (this.#truncated) break;
    }
    // Text stays open, as the next step may continue it.
    if (block.step !== "text") this.#closeBlock();
    if (block.step === "thinking" && block.cutSignature) await this.#control({ step: "drop" });
  }

  #closeBlock(): void {
    this.#current?.open.close(this.#current.whole, this.#truncated);
    this.#current = undefined;
  }

  /** Bills a delta and returns as much of it as the output limit allows. */
  #spend(delta: string, reasoning: boolean): string {
    const room = (this.#request.maxTokens ?? Infinity) * BYTES_PER_TOKEN - this.#bytes.output;
    this.#truncated = Buffer.byteLength(delta) > room;
    const sent = this.#truncated
      ? delta.slice(0, new TextEncoder().encodeInto(delta, new Uint8Array(room)).read)
      : delta;
    this.#bytes.output += Buffer.byteLength(sent);
    if (reasoning) this.#bytes.reasoning += Buffer.byteLength(sent);
    this.#bill();
    return sent;
  }

  #bill(): void {
    const { usage, flavour } = this.#request;
    usage.output = Math.ceil(this.#bytes.output / BYTES_PER_TOKEN);
    usage.reasoning = Math.ceil(this.#bytes.reasoning / BYTES_PER_TOKEN);
    Object.assign(usage, this.#overrides);
    if (flavour === "openrouter")
      usage.cost = this.#overrides.cost ?? (promptTokens(usage) + 5 * usage.output) / 1e6;
  }

  async #control(control: Control): Promise<void> {
    const { api, flavour, disconnected } = this.#request;
    switch (control.step) {
      case "pause":
        return sleep(control.ms, undefined, { signal: this.#closed.signal }).catch(() => {});
      case "wait":
        await Promise.race([control.until, disconnected]);
        return;
      case "stall":
        return disconnected;
      case "raw":
        this.#response.write(control.bytes);
        return;
      case "drop":
        this.dropped = true;
        await new Promise((flushed) => this.#response.write("", flushed));
        this.#response.destroy();
        return;
      case "error":
        this.#writer.fail(faultFor(vendorOf(api, flavour), control.failure));
        this.#response.end();
        return;
      case "end_early":
        this.#response.end();
    }
  }
}
