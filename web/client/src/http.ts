import type { Failure } from "./wire.ts";

/** A token, or a function that fetches one. It is called at first use and whenever its token is refused. */
export type Token = string | (() => string | Promise<string>);

export interface ClientOptions {
  /** The Worker's address. */
  url: string;
  token: Token;
}

/** A refusal by the server. */
export class EverturnError extends Error {
  override name = "EverturnError";
  readonly code: string;
  /** The HTTP status, unless it came over a socket. */
  readonly status: number | undefined;

  constructor({ code, message }: Failure, status?: number) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

export type Query = Record<string, string | number | boolean | undefined>;

interface Call {
  query?: Query;
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
}

/** Authenticated requests. */
export class Http {
  readonly #options: ClientOptions;
  #token: Promise<string> | undefined;

  constructor(options: ClientOptions) {
    this.#options = options;
  }

  url(path: string, query: Query = {}): URL {
    const url = new URL(this.#options.url.replace(/\/+$/, "") + path);
    for (const [name, value] of Object.entries(query)) {
      if (value !== undefined) url.searchParams.set(name, String(value));
    }
    return url;
  }

  token(): Promise<string> {
    const { token } = this.#options;
    this.#token ??= Promise.resolve()
      .then(() => (typeof token === "string" ? token : token()))
      .catch((error: unknown) => {
        this.#token = undefined;
        throw error;
      });
    return this.#token;
  }

  async request<T>(method: string, path: string, { query, body, headers, signal }: Call = {}): Promise<T> {
    const send = async (token: Promise<string>) =>
      fetch(this.url(path, query), {
        method,
        signal,
        body: body === undefined ? undefined : JSON.stringify(body),
        headers: {
          ...headers,
          ...(body !== undefined && { "content-type": "application/json" }),
          authorization: `Bearer ${await token}`,
        },
      });

    const used = this.token();
    let response = await send(used);
    if (response.status === 401 && typeof this.#options.token === "function") {
      // Requests that were refused together share one refresh.
      if (this.#token === used) this.#token = undefined;
      await response.body?.cancel();
      response = await send(this.token());
    }
    if (!response.ok) throw await refusal(response);
    return (response.status === 204 ? undefined : await response.json()) as T;
  }
}

async function refusal(response: Response): Promise<EverturnError> {
  // A proxy in front of the Worker answers in a shape of its own.
  const body = (await response.json().catch(() => null)) as { error?: Failure } | null;
  const foreign = { code: "http_error", message: `the server answered with status ${response.status}` };
  return new EverturnError(body?.error?.code ? body.error : foreign, response.status);
}
