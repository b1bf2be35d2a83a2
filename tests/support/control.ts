// Runs inside workerd. Wraps a Worker so that a test can do to its objects what the platform does.

// @ts-expect-error The runtime has this module.
import { env } from "cloudflare:workers";
// @ts-expect-error And this one.
import unsafe from "workerd:unsafe";

export type Action =
  /** Evicts it once it is idle, and keeps its sockets. */
  | "hibernate"
  /** Evicts it at once, whatever it is doing. */
  | "reset"
  /** Lets its database grow no more, until it is next evicted. */
  | "fill"
  /** Has it answer no more requests, until it is next evicted. */
  | "stall"
  /** Has the runtime refuse to set its alarm, or accept again. */
  | "refuse_alarms"
  | "accept_alarms"
  /** Has the next call to it fail as the runtime's do, after the object has got it. */
  | "retryable"
  | "overloaded"
  /** Answers with the bytes that each of its open sockets has yet to send. */
  | "sockets";

const PATH = "/__control";
const OPEN = 1;
const HOUR_MS = 3_600_000;

const lag: number = env.CLOCK_LAG ?? 0;
const realNow = Date.now;
Date.now = () => realNow() - lag;

export function wrapClass(Inner: any): unknown {
  return class extends Inner {
    readonly #state: any;
    #isStalled = false;
    #refusesAlarms = false;

    constructor(state: any, bindings: unknown) {
      const setAlarm = state.storage.setAlarm.bind(state.storage);
      state.storage.setAlarm = (at: Date) =>
        this.#refusesAlarms ? Promise.reject(new Error("refused")) : setAlarm(Number(at) + lag);
      super(state, bindings);
      this.#state = state;
    }

    async fetch(request: Request): Promise<Response> {
      const { pathname, searchParams } = new URL(request.url);
      if (this.#isStalled) await new Promise((resolve) => setTimeout(resolve, HOUR_MS));
      if (pathname !== PATH) return super.fetch(request);
      const [action, { sql }] = [searchParams.get("action"), this.#state.storage];
      if (action === "reset") this.#state.abort("the test reset this object");
      this.#isStalled = action === "stall";
      if (action?.endsWith("_alarms")) this.#refusesAlarms = action === "refuse_alarms";
      // A limit below the database's size becomes that size.
      if (action === "fill") sql.setMaxPageCountForTest(1);
      const sockets = this.#state.getWebSockets().filter((socket: WebSocket) => socket.readyState === OPEN);
      return Response.json(sockets.map((socket: WebSocket) => socket.bufferedAmount));
    }
  };
}

function failNextCall(namespace: any, name: string | null, flag: string): void {
  const prototype = Object.getPrototypeOf(namespace);
  const { getByName } = prototype;
  prototype.getByName = function (this: unknown, other: string) {
    const stub = getByName.call(this, other);
    if (other !== name) return stub;
    prototype.getByName = getByName;
    const error = Object.assign(new Error("the call failed"), { retryable: true, [flag]: true });
    return {
      async fetch(request: Request) {
        const response = await stub.fetch(request);
        await response.arrayBuffer();
        throw error;
      },
    };
  };
}

export function wrapHandlers(handlers: any): unknown {
  return {
    ...handlers,
    async fetch(request: Request, bindings: any, context: unknown) {
      const { pathname, searchParams } = new URL(request.url);
      if (pathname !== PATH) return handlers.fetch(request, bindings, context);
      const object = bindings.CONVERSATIONS.getByName(searchParams.get("name"));
      const [action, done] = [searchParams.get("action"), () => Response.json(null)];
      if (action === "hibernate") return unsafe.evict(object, { webSockets: "hibernate" }).then(done);
      if (action === "retryable" || action === "overloaded") {
        failNextCall(bindings.CONVERSATIONS, searchParams.get("name"), action);
        return done();
      }
      return action === "reset" ? object.fetch(request).catch(done) : object.fetch(request);
    },
  };
}
