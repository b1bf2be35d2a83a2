import { Everturn, EverturnError, type Me, randomId } from "@everturn/client";
import { signal } from "@preact/signals";
import { Directory } from "./directory.ts";
import { describe, notice } from "./notice.ts";
import { Sessions } from "./sessions.ts";
import { slot } from "./storage.ts";

const savedToken = slot<string>("localStorage", "token");

export const account = signal<Account | null>(null);
/** Why the page asks for a token again. */
export const signInProblem = signal("");
export const storedToken = savedToken.read;

/** Everything that belongs to one token. */
export class Account {
  readonly client: Everturn;
  readonly me: Me;
  readonly may: Record<"write" | "approve" | "create" | "manage", boolean>;
  readonly directory: Directory;
  readonly sessions: Sessions;

  constructor(client: Everturn, me: Me) {
    const write = me.rights.includes("write");
    const create = write && me.conversation === null;
    this.client = client;
    this.me = me;
    this.may = { write, create, approve: me.rights.includes("approve"), manage: me.owner };
    this.directory = new Directory(client, (error) => this.report(error, true));
    this.sessions = new Sessions(this);
  }

  newId(): string {
    return (this.me.prefix ?? "") + randomId();
  }

  /** Runs what the user asked for, and tells them if it fails. */
  async attempt(action: () => Promise<unknown>): Promise<void> {
    await action().catch((error) => this.report(error));
  }

  report(error: unknown, isBackground = false): void {
    if (account.value !== this) return;
    if (isUnauthorized(error)) signOut("The token has expired or is no longer valid.");
    else if (!isBackground) notice.value = describe(error);
  }
}

export async function signIn(token: string): Promise<void> {
  const client = new Everturn({ url: location.origin, token });
  try {
    const me = await client.me();
    if (!me.rights.includes("read")) throw new Error("That token may not read conversations.");
    savedToken.write(token);
    account.value?.sessions.suspend();
    account.value = new Account(client, me);
  } catch (error) {
    const problem = isUnauthorized(error) ? "That token is not valid, or has expired." : describe(error);
    if (isUnauthorized(error) && token === savedToken.read()) savedToken.write(null);
    (account.value ? notice : signInProblem).value = problem;
  }
}

export function signOut(problem = ""): void {
  account.value?.sessions.suspend();
  savedToken.write(null);
  signInProblem.value = problem;
  account.value = null;
}

function isUnauthorized(error: unknown): boolean {
  return error instanceof EverturnError && error.status === 401;
}
