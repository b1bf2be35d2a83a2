// Runs inside workerd. Wraps a Worker's Durable Object classes to count what they are billed for.

/** What one object has done since it was last asked, or since workerd started. */
export interface Usage {
  /** By SQL. Alarm calls are billed as rows too, but are counted apart. */
  rowsWritten: number;
  rowsRead: number;
  setAlarm: number;
  deleteAlarm: number;
  sync: number;
  /** Requests and alarm runs, with a twentieth for each message from a socket. */
  requests: number;
  /** Rows written, by statement. */
  statements: Record<string, number>;
}

export interface Reading extends Usage {
  /** The stored alarm in milliseconds. The platform hides it while its handler runs. */
  alarm: number | null;
  databaseBytes: number;
}

const PATH = "/__meter";
// Listed, because a class may inherit them or add them as it is constructed.
const HANDLERS = ["alarm", "webSocketMessage", "webSocketClose", "webSocketError"];
const BILLED_REQUESTS: Record<string, number> = { fetch: 1, alarm: 1, webSocketMessage: 1 / 20 };
// Kept outside the objects, so that it outlives their eviction.
const usages = new Map<string, Usage>();

function usageOf(id: string): Usage {
  if (!usages.has(id)) {
    usages.set(id, {
      rowsWritten: 0,
      rowsRead: 0,
      setAlarm: 0,
      deleteAlarm: 0,
      sync: 0,
      requests: 0,
      statements: {},
    });
  }
  return usages.get(id)!;
}

function watch(target: any, method: string, seen: (result: any, args: any[]) => void): void {
  const original = target[method].bind(target);
  target[method] = (...args: unknown[]) => {
    const result = original(...args);
    seen(result, args);
    return result;
  };
}

export function wrapClass(Inner: any): unknown {
  class Metered {
    readonly #state: any;
    readonly #env: unknown;
    #inner: any;

    constructor(state: any, env: unknown) {
      this.#state = state;
      this.#env = env;
      const id = String(state.id);
      for (const method of ["setAlarm", "deleteAlarm", "sync"] as const) {
        watch(state.storage, method, () => usageOf(id)[method]++);
      }
      // A cursor's counts are final once its caller has finished with it.
      watch(state.storage.sql, "exec", (cursor, [sql]) =>
        queueMicrotask(() => {
          const usage = usageOf(id);
          usage.rowsRead += cursor.rowsRead;
          usage.rowsWritten += cursor.rowsWritten;
          if (cursor.rowsWritten) usage.statements[sql] = (usage.statements[sql] ?? 0) + cursor.rowsWritten;
        }),
      );
    }

    /** Made on first use, so that reading the meter runs none of the Worker's code. */
    get inner() {
      return (this.#inner ??= new Inner(this.#state, this.#env));
    }

    call(method: string, args: unknown[]) {
      usageOf(String(this.#state.id)).requests += BILLED_REQUESTS[method] ?? 0;
      return this.inner[method]?.(...args);
    }

    async fetch(request: Request): Promise<Response> {
      if (new URL(request.url).pathname !== PATH) return this.call("fetch", [request]);
      const { id, storage } = this.#state;
      const alarm = await storage.getAlarm();
      const reading: Reading = { ...usageOf(String(id)), alarm, databaseBytes: storage.sql.databaseSize };
      usages.delete(String(id));
      return Response.json(reading);
    }
  }
  for (const method of HANDLERS) {
    Reflect.set(Metered.prototype, method, function (this: Metered, ...args: unknown[]) {
      return this.call(method, args);
    });
  }
  return Metered;
}

export function wrapHandlers(handlers: any): unknown {
  return {
    ...handlers,
    fetch(request: Request, env: any, context: unknown) {
      const { pathname, searchParams } = new URL(request.url);
      if (pathname !== PATH) return handlers.fetch(request, env, context);
      return env[searchParams.get("binding")!].getByName(searchParams.get("name")).fetch(request);
    },
  };
}
